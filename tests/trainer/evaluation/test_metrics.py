import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from butfor.arrays import sigmoid
from butfor_trainer.evaluation.metrics import evaluate


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn_ties_and_all(seed):
    rng = np.random.default_rng(seed)
    logits, rewards, users = (
        rng.integers(-3, 3, (6, 9)).astype(float),
        rng.random((6, 9)) < 0.3,
        np.arange(6).repeat(9),
    )
    found, z, y = evaluate(logits.ravel(), rewards.ravel(), users), logits.ravel(), rewards.ravel()
    assert found.auc == pytest.approx(sklearn.roc_auc_score(y, z))
    assert found.nll == pytest.approx(sklearn.log_loss(y, sigmoid(z)))
    assert found.mse_lift == pytest.approx(sklearn.r2_score(y, sigmoid(z)))
    some = rewards.any(axis=1)
    assert found.ndcg_at_5 == pytest.approx(sklearn.ndcg_score(rewards[some], logits[some], k=5))


def test_rows_of_one_outcome_have_no_auc():
    found = evaluate(np.zeros(3), np.zeros(3, bool), np.arange(3))
    assert (found.auc, found.nll_lift, found.ndcg_at_5, found.mse) == (None, None, None, 0.25)
