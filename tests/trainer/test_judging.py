import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from butfor.arrays import sigmoid
from butfor.model.scorer import Scorer
from butfor_trainer.data.splits import move_chances
from butfor_trainer.fitting import tuning
from butfor_trainer.fitting.folding import trimmed
from butfor_trainer.fitting.logistic import log_losses, regress
from butfor_trainer.judging.metrics import evaluate
from tests.support import logs


@given(st.integers(0, 999))
def test_metrics_agree_with_scikit_learn_ties_and_all(seed):
    rng = np.random.default_rng(seed)
    logits, rewards, users = (
        rng.integers(-3, 3, (6, 9)).astype(float),
        rng.random((6, 9)) < 0.3,
        np.arange(6).repeat(9),
    )
    found, z, y = evaluate(logits.ravel(), rewards.ravel(), users), logits.ravel(), rewards.ravel()
    assert found["auc"] == pytest.approx(sklearn.roc_auc_score(y, z))
    assert found["nll"] == pytest.approx(sklearn.log_loss(y, sigmoid(z)))
    assert found["mse_lift"] == pytest.approx(sklearn.r2_score(y, sigmoid(z)))
    some = rewards.any(axis=1)
    assert found["ndcg_at_5"] == pytest.approx(sklearn.ndcg_score(rewards[some], logits[some], k=5))


def test_rows_of_one_outcome_have_no_auc():
    found = evaluate(np.zeros(3), np.zeros(3, bool), np.arange(3))
    assert (found["auc"], found["nll_lift"], found["ndcg_at_5"], found["mse"]) == (None, None, None, 0.25)


def test_the_leave_one_out_estimate_is_close_to_leaving_each_out():
    rng = np.random.default_rng(0)
    x, ridge, offsets = rng.normal(size=(80, 6)), np.ones(6), rng.normal(size=80)
    y = rng.random(80) < sigmoid(x[:, 0] + offsets)
    left_out = [x[n] @ regress(*(np.delete(a, n, axis=0) for a in (x, y, offsets)), ridge)[0] for n in range(80)]
    assert regress(x, y, offsets, ridge)[1] == pytest.approx(log_losses(offsets + left_out, y).sum(), rel=0.01)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 20))
def test_trimming_keeps_every_score_that_fits_and_always_the_means(users, items, width):
    rng = np.random.default_rng(0)
    scorer = Scorer(rng.normal(size=(users, width)).astype("f"), rng.normal(size=(items, width)).astype("f"))
    scores, whole, cut = (s.users @ s.items.T for s in (scorer, trimmed(scorer), trimmed(scorer, 3)))
    np.testing.assert_allclose(whole, scores, atol=1e-3)
    for axis in 0, 1:
        np.testing.assert_allclose(cut.mean(axis), scores.mean(axis), atol=1e-3)


@pytest.fixture
def ratings(butfor):
    rng = np.random.default_rng(99)
    items = rng.choice(50, 20_000, p=(shares := 1 / np.arange(3, 53)) / shares.sum())
    return butfor.file(
        pl.DataFrame({"user_id": np.arange(20_000) % 400, "item_id": items, "rating": rng.integers(1, 6, 20_000)})
    )


def parts(butfor, ratings, *flags):
    butfor.run("split", ratings, "--out", "parts", "--positive-from", 5, *flags)
    return [pl.read_csv(butfor.folder / f"parts/{name}.csv") for name in ("train", "valid", "test")]


def test_the_skewed_split_is_60_10_10_20_with_a_uniform_test(butfor, ratings):
    train, valid, test = parts(butfor, ratings)
    sizes = [len(rows) for rows in (train.filter(source="control"), train.filter(source="uniform"), valid, test)]
    assert sum(sizes) == 20_000
    assert np.divide(sizes, 20_000) == pytest.approx([0.6, 0.1, 0.1, 0.2], abs=0.01)
    assert test["item_id"].unique_counts().max() < 1.5 * len(test) / 50
    assert (set(valid["source"]), set(test["source"])) == ({"control"}, {"uniform"})
    assert move_chances(np.array([1] + [100] * 100)).max() == 0.9
    assert parts(butfor, ratings)[2].equals(test)
    assert not parts(butfor, ratings, "--seed", 1)[2].equals(test)


def test_the_regular_split_is_70_10_20_for_each_user(butfor, ratings):
    assert [set(part["user_id"].unique_counts()) for part in parts(butfor, ratings, "--protocol", "regular")] == [
        {35},
        {5},
        {10},
    ]


def test_compare_gives_spreads_reasons_and_the_figure(butfor, monkeypatch):
    monkeypatch.setattr(tuning, "BUDGET", 1)
    files = (butfor.file(logs.impressions(), "train.csv"), butfor.file(logs.impressions(seed=1), "test.csv"))
    methods = "--method", "bias", "--method", "cause-avg"
    found = butfor.json("compare", *files, *methods, "--seeds", 2, "--figure", "figure.png")
    bias, cause = found["methods"]
    assert cause["auc"] > bias["auc"] + 0.2 > 0.2 > cause["sd"]["auc"] > 0
    assert len({point["uniform_rows"] for point in found["curve"]}) == 5
    assert (butfor.folder / "figure.png").read_bytes().startswith(b"\x89PNG")
    butfor.file(logs.impressions(uniform=0), "train.csv")
    assert "needs uniform impressions" in butfor.run("compare", *files, "--method", "sp2v-test")
    assert "no method 'svd'" in butfor.refusal("compare", *files, "--method", "svd")
