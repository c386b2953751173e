"""One contract, for every method."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest

from butfor.arrays import sigmoid
from butfor.errors import ButforError
from butfor.ids import UNKNOWN
from butfor.model.model import OUTCOME
from butfor_trainer.data.reading import to_impressions
from butfor_trainer.evaluation.metrics import auc
from butfor_trainer.methods.by_name import METHODS, fit
from butfor_trainer.methods.recipes import CAUSE
from butfor_trainer.methods.task import TrainingOptions, TrainingTask
from tests.support import logs

DATASET = logs.as_dataset(logs.impressions(4000))


TEST = to_impressions(logs.as_file_rows(logs.impressions(seed=1)), DATASET.users, DATASET.items)


TINY = logs.as_dataset(logs.impressions(150))


@cache
def fitted(method, **options):
    return fit(method, TrainingTask(DATASET, TrainingOptions(**options)))


def logits(model, rows=TEST):
    return model.predictions[OUTCOME].logits(rows.user, rows.item)


@pytest.mark.parametrize("method", METHODS)
def test_it_learns_tastes_and_scores_unknown_ids(method):
    model = fitted(method)
    low, high = (0.45, 0.55) if method == "bias" else (0.7, 1)
    assert low < auc(logits(model), TEST.reward) < high
    assert sigmoid(logits(model)).mean() == pytest.approx(TEST.reward.mean(), abs=0.05)
    assert model.calibrated != method.endswith("-no")
    unknown = sigmoid(
        model.predictions[OUTCOME].logits(np.array([UNKNOWN, 0, UNKNOWN]), np.array([0, UNKNOWN, UNKNOWN]))
    )
    assert ((unknown > 0.05) & (unknown < 0.8)).all()


@pytest.mark.parametrize("method", METHODS)
def test_a_seed_fixes_the_model(method):
    first, again, other = (
        logits(fit(method, TrainingTask(TINY, TrainingOptions(seed))), TINY.impressions) for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize("method", METHODS)
def test_a_log_with_no_reward_is_refused_and_one_row_is_enough(method):
    with pytest.raises(ButforError, match="--positive-from"):
        fit(method, TrainingTask(replace(TINY, impressions=TINY.impressions[~TINY.impressions.reward])))
    source = "uniform" if method == "sp2v-test" else "control"
    one = logs.as_dataset(pl.DataFrame({"user_id": ["u"], "item_id": "i", "reward": 1, "source": source}))
    assert np.isfinite(logits(fit(method, TrainingTask(one)), one.impressions)).all()


@pytest.mark.parametrize("options", [{"tie": "l2"}, {"optimiser": "sgd"}])
def test_the_papers_other_tie_and_its_optimiser(options):
    model = fitted("cause-full", **options)
    assert auc(logits(model), TEST.reward) > 0.7
    assert (logits(model) != logits(fitted("cause-full"))).any()


@pytest.mark.parametrize(("method", "unused"), [("sp2v-no", "uniform"), ("sp2v-test", "control")])
def test_a_baseline_fits_only_its_sample(method, unused):
    rows = TINY.impressions
    flipped = replace(TINY, impressions=replace(rows, reward=rows.reward ^ (rows.uniform == (unused == "uniform"))))
    assert (logits(fit(method, TrainingTask(TINY)), rows) == logits(fit(method, TrainingTask(flipped)), rows)).all()


@pytest.mark.parametrize("method", ["auto", "cause-prod-c"])
def test_down_sampled_negatives_leave_predicted_rates_true(method):
    """An old log that kept one ignored impression in five."""
    rows = logs.impressions(12_000, uniform=0.1)
    kept = (pl.col("source") == "uniform") | (pl.col("reward") == 1) | (pl.int_range(pl.len()) % 5 == 0)
    dataset = logs.as_dataset(rows.filter(kept))
    assert dataset.impressions.reward.mean() > 0.6
    assert sigmoid(logits(fit(method, TrainingTask(dataset)))).mean() == pytest.approx(0.325, abs=0.04)


@pytest.mark.parametrize("method", ["auto", *CAUSE])
def test_a_servable_method_is_stored_and_read_back(butfor, method):
    logs.trained(butfor, method)
    assert logs.evens(butfor.csv("recommend", "--k", 5).filter(user_id="u2")["item_id"]) == 5
    assert butfor.json("evaluate", butfor.file(logs.impressions(seed=1)))["auc"] > 0.7
