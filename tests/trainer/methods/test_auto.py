import numpy as np
import polars as pl
import pytest

from butfor.times import HOUR, now
from tests.support import logs


def scores(butfor, *pairs):
    file = butfor.file(pl.DataFrame(pairs, ["user_id", "item_id"], orient="row"))
    return butfor.csv("predict", file)["score"].cast(float).to_list()


def liked():
    return logs.impressions(1500).filter(reward=1).select("user_id", "item_id", timestamp=1_700_000_000)


def test_events_alone_give_a_model_that_says_what_it_lacks(butfor):
    butfor.load("events", liked())
    result = butfor.call("train")
    assert "uncalibrated" in result.err
    assert "shown and ignored" in result.err
    assert butfor.json("models", "show", 1)["calibrated"] is False
    assert butfor.json("evaluate", butfor.file(logs.impressions(seed=1)))["auc"] > 0.72
    assert "propensity" in butfor.refusal("ope")
    assert "--method auto" in butfor.refusal("train", "--method", "cause-prod-c")


def test_imported_events_mix_with_a_few_served_impressions(butfor):
    butfor.load("events", liked())
    shown = logs.impressions(400, seed=2).to_dicts()
    lists = [
        logs.recommendation(r["user_id"], [r["item_id"]], 2 * HOUR * (n + 1), [r["item_id"]])
        for n, r in enumerate(shown)
    ]
    clicks = [
        logs.event(r["user_id"], "click", r["item_id"], row["timestamp"])
        for r, row in zip(shown, lists, strict=True)
        if r["reward"]
    ]
    logs.store(butfor, lists, clicks)
    assert butfor.json("train")["calibrated"]
    found = butfor.json("evaluate", butfor.file(logs.impressions(seed=1)))
    assert found["auc"] > 0.72
    assert found["nll_lift"] > 0.1


def test_attributes_place_items_and_users_with_no_history(butfor):
    butfor.load("users", pl.DataFrame({"user_id": [f"u{n}" for n in range(60)], "club": ["a", "b"] * 30}))
    butfor.load("items", "item_id,side\nbefore,even\n")
    logs.trained(butfor, "auto")
    butfor.load("items", "item_id,side\nafter,even\n")
    butfor.load("users", "user_id,club\nnewcomer,b\n")
    for pairs in (
        [("u2", "before"), ("u3", "before")],
        [("u2", "after"), ("u3", "after")],
        [("newcomer", "i3"), ("newcomer", "i2")],
    ):
        good, bad = scores(butfor, *pairs)
        assert good > 0.4 > 0.2 > bad
    assert "attribute_liking" in butfor.run("models", "show")


def test_position_is_learned_as_a_nuisance(butfor):
    """The old recommender mostly put the worse item first, where it was clicked more."""
    rng = np.random.default_rng(0)
    worse = rng.random(6000) < 0.5
    first = worse == (rng.random(6000) < 0.85)
    reward = rng.random(6000) < np.where(worse, 0.3, 0.5) * np.where(first, 1, 0.15)
    assert reward[worse].mean() > reward[~worse].mean()
    rows = {"user_id": rng.integers(3000, size=6000), "item_id": np.where(worse, "worse", "better")}
    butfor.load("impressions", pl.DataFrame(rows | {"reward": reward, "position": np.where(first, 1, 9)}))
    butfor.run("train")
    better_score, worse_score = scores(butfor, ("new", "better"), ("new", "worse"))
    assert better_score > worse_score


def test_draws_inside_candidates_do_not_set_the_level(butfor):
    rng, lists, clicks, at = np.random.default_rng(0), [], [], now() - 9 * HOUR
    for n in range(3000):
        item, pooled = f"i{rng.integers(30)}", n % 2 == 0
        lists.append(logs.recommendation(f"u{n}", [item], explored=[item], pooled=pooled, timestamp=at))
        clicks += [logs.event(f"u{n}", "click", item, at)] * (rng.random() < (0.6 if pooled else 0.1))
    logs.store(butfor, lists, clicks)
    for method in "auto", "cause-prod-c":
        butfor.run("train", "--method", method, "--no-promote")
        butfor.run("models", "promote", len(butfor.json("models", "list")))
        assert np.mean(scores(butfor, *(("new", f"i{n}") for n in range(30)))) == pytest.approx(0.1, abs=0.04)
