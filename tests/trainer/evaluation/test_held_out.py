import pytest

from tests.support import logs
from tests.support.training import CAUSE


def test_validation_rows_take_the_gates_place_and_are_never_fitted(butfor):
    butfor.load("impressions", rows := logs.impressions())
    other_pairs = logs.impressions(seed=1, users=80).join(rows, on=["user_id", "item_id"], how="anti")
    file = butfor.file(other_pairs.head(300), "valid.csv")
    counts = butfor.json("train", *CAUSE, "--validation", file)["counts"]
    assert (counts["control"] + counts["uniform"], counts["held_out"], counts["users"]) == (3000, 300, 60)


@pytest.mark.parametrize("method", ["auto", "cause-prod-c"])
def test_validation_rows_that_are_in_the_log_too_are_not_fitted(butfor, method):
    """The rewards are noise, so only a model that had seen these rows could tell them apart."""
    rows = logs.noise(4000, users=300, items=200)
    butfor.load("impressions", rows)
    trained = butfor.json("train", "--method", method, "--validation", butfor.file(rows.head(1000)))
    assert trained["metrics"]["auc"] == pytest.approx(0.5, abs=0.06)
    on_other_pairs = rows.join(rows.head(1000), on=["user_id", "item_id"], how="anti").height
    assert trained["counts"]["control"] + trained["counts"]["uniform"] == on_other_pairs
    assert f"{4000 - on_other_pairs:,} impressions and events" in trained["notes"][0]


def test_a_validation_file_that_is_the_whole_log_is_refused(butfor):
    butfor.load("impressions", logs.impressions(200))
    assert "nothing to learn from" in butfor.refusal("train", "--validation", "file.csv")


def test_a_version_is_a_rival_on_validation_rows_only_if_it_held_them_out_too(butfor):
    butfor.load("impressions", rows := logs.impressions(6000, users=200))
    flags = *CAUSE, "--validation", butfor.file(rows.head(600), "valid.csv")
    butfor.run("train", *CAUSE, "--validation", butfor.file(rows.tail(5), "other.csv"))
    assert "too few are new to version 1" in butfor.json("train", *flags)["reason"]
    assert "no worse than version 2" in butfor.json("train", *flags)["reason"]
