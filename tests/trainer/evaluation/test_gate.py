import polars as pl
import pytest

from butfor.times import HOUR, MINUTE
from butfor_trainer.data.folds import select_gate_rows
from tests.support import logs
from tests.support.training import CAUSE, active, scheduled

pytestmark = pytest.mark.usefixtures("quick_drift")


def replace_log(butfor, rows):
    butfor.run("imports", "undo", butfor.json("imports", "list")[-1]["id"])
    butfor.load("impressions", rows)


def shuffled(rows, seed):
    return rows.with_columns(pl.col("reward").shuffle(seed))


def test_the_gate_holds_back_a_clearly_worse_model(butfor):
    rows = logs.impressions(8000)
    butfor.load("impressions", rows)
    butfor.run("train", *CAUSE)
    assert butfor.json("train", *CAUSE, "--seed", 1)["gate"]["outcome"] == "passed"
    assert not butfor.json("train", *CAUSE, "--no-promote")["promoted"]
    replace_log(butfor, shuffled(rows, 0))
    result = butfor.json("train", *CAUSE, "--validation", butfor.file(logs.impressions(seed=1)))
    assert (result["promoted"], active(butfor)) == (False, [2])
    assert "clearly worse than version 2" in result["reason"]


def test_with_little_evidence_a_person_promotes_and_a_schedule_does_not(butfor):
    butfor.load("impressions", logs.impressions(300))
    assert scheduled(butfor).promoted  # the first
    butfor.load("impressions", logs.impressions(10, seed=1))
    assert not scheduled(butfor).promoted
    assert "Promoted: too little evidence" in butfor.run("train", *CAUSE)


@pytest.mark.parametrize("uniform", [0.02, 0.9], ids=["few rows", "many rows"])
@pytest.mark.parametrize("which", ["all", "control"])
def test_a_scheduled_model_of_shuffled_rewards_never_goes_live(butfor, uniform, which):
    rows = logs.impressions(8000, uniform)
    butfor.load("impressions", rows)
    butfor.run("train", *CAUSE)
    dataset = logs.as_dataset(rows)
    judged = pl.Series(dataset.impressions.among(select_gate_rows(dataset, dataset.impressions))) & (which == "control")
    for seed in range(3):
        replace_log(butfor, pl.concat([rows.filter(judged), shuffled(rows.filter(~judged), seed)]))
        assert not scheduled(butfor).promoted
    assert active(butfor) == [1]


def test_a_version_does_not_keep_its_place_by_clicks_that_it_saw_while_they_were_pending(butfor):
    butfor.load("impressions", logs.impressions(12_000, users=375, items=100))
    logs.store(butfor, *logs.explored(logs.impressions(9000, seed=1, users=1500, items=100), MINUTE, items=100))
    assert scheduled(butfor, "auto").version == 1
    logs.age(butfor, 2 * HOUR)

    assert scheduled(butfor, "auto").promoted
    assert "no worse than version 1" in butfor.json("models", "show", 2)["gate"]["reason"]


def test_a_version_does_not_keep_its_place_by_the_earlier_history_of_the_gates_pairs(butfor):
    """Users click again what they clicked before. Version 1 knows those pairs, and no later one may."""
    butfor.load("impressions", logs.impressions(12_000, users=375, items=100))
    later = logs.impressions(9000, seed=1, users=1500, items=100)
    butfor.load("events", later.filter(reward=1).select("user_id", "item_id"))
    assert scheduled(butfor, "auto").version == 1
    logs.age(butfor, 3 * HOUR)

    fresh = logs.impressions(3000, seed=2, users=1500, items=100)
    logs.store(butfor, *logs.explored(pl.concat([later, fresh]), 2 * HOUR, items=100))
    assert scheduled(butfor, "auto").promoted
    assert "no worse than version 1" in butfor.json("models", "show", 2)["gate"]["reason"]


@pytest.mark.parametrize(("validation_rows", "outcome"), [(600, "undecided"), (5, "passed")])
def test_only_a_version_that_never_passed_is_replaced_without_being_compared(butfor, validation_rows, outcome):
    """With --validation, version 1 is fitted on the gate's own rows, and so cannot be judged on them."""
    butfor.load("impressions", rows := logs.impressions(8000, users=200))
    butfor.run("train", *CAUSE, "--validation", butfor.file(rows.head(validation_rows)))
    gate = butfor.json("train", *CAUSE)["gate"]
    assert gate["outcome"] == outcome
    assert "too few are new to version 1" in gate["reason"]
