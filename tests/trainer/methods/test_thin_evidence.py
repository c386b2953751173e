"""A few impressions must not overrule many events, and yet enough explored ones are the judge."""

import numpy as np
import polars as pl
import pytest

from butfor.times import HOUR, now
from tests.support import logs, shoppers

USERS = range(100)


def staples_first(butfor):
    return np.mean(
        [item_id == shoppers.staple(n) for n, item_id in zip(USERS, shoppers.firsts(butfor, USERS), strict=True)]
    )


@pytest.mark.parametrize("explored", [0.1, 1.0], ids=["few uniform rewards", "many, all noise"])
def test_strangers_who_buy_whatever_comes_first_do_not_spoil_the_model(organic_shop, explored):
    rng, lists, sales = np.random.default_rng(0), [], []
    for n in range(2400):
        items, drawn = (
            ["i1", "i2", "i3", "i4", "i5"],
            [f"i{rng.integers(6, shoppers.ITEMS)}"] * (rng.random() < explored),
        )
        items[(place := rng.integers(5)) : place + len(drawn)] = drawn
        lists.append(row := logs.recommendation(f"stranger {n}", items, explored=drawn, eligible=shoppers.ITEMS))
        sales += [logs.event(row["user_id"], "purchase", items[0], row["timestamp"] + 1)] * (n % 6 == 0)
    before = staples_first(organic_shop)
    logs.store(organic_shop, lists, sales)
    result = organic_shop.call("train", "--no-promote")
    organic_shop.run("models", "promote", 2)
    assert staples_first(organic_shop) >= before - 0.03 > 0.85
    assert not organic_shop.json("models", "show", 2)["blends"]["outcome"]["vectors"]
    assert ("BUTFOR_EXPLORE=shortlist" in result.err) == (explored < 1)


def test_explored_impressions_overrule_browsing_that_is_a_false_guide(organic_shop):
    """Whatever people do by themselves, only every tenth item is clicked when shown."""
    rng = np.random.default_rng(0)
    user, item = rng.integers(200, size=6000), rng.integers(shoppers.ITEMS, size=6000)
    rows = {"user_id": [f"u{n}" for n in user], "item_id": [f"i{n}" for n in item]}
    rewards = rng.random(6000) < np.where(item % 10 == 0, 0.6, 0.01)
    logs.store(organic_shop, *logs.explored(pl.DataFrame(rows | {"reward": rewards}), 2 * HOUR, shoppers.ITEMS))
    trained = organic_shop.json("train")
    assert trained["calibrated"]
    assert trained["promoted"], trained["reason"]
    assert trained["metrics"]["nll"] < 0.14  # a head that reads its folds' overall rates gets up to 0.32
    assert np.mean([int(item_id[1:]) % 10 == 0 for item_id in shoppers.firsts(organic_shop, USERS)]) > 0.9


def test_a_shortlists_draws_do_not_set_the_level(butfor):
    rng, rows = np.random.default_rng(0), logs.impressions(9000, users=3000)
    source = rng.choice(["uniform", "shortlist"], len(rows))
    rows = rows.with_columns(source=source, reward=rng.random(len(rows)) < np.where(source == "uniform", 0.1, 0.6))
    butfor.load("impressions", rows)
    assert butfor.json("train")["counts"]["shortlist"] > 3000
    scores = butfor.csv(
        "predict", butfor.file(pl.DataFrame({"user_id": "new", "item_id": [f"i{n}" for n in range(30)]}))
    )
    assert scores["score"].cast(float).mean() == pytest.approx(0.1, abs=0.03)


def test_a_prompted_view_alone_is_nothing_to_learn_from(butfor):
    shown = logs.recommendation("u", ["a", "b"])
    view = logs.event("u", "view", "a", shown["timestamp"] + 1, recommendation_id=shown["recommendation_id"])
    logs.store(butfor, [shown], [view])
    assert "nothing unprompted" in butfor.refusal("train")


def test_a_history_that_adds_nothing_gets_no_weight_and_a_view_still_moves_a_list(butfor):
    rng = np.random.default_rng(0)
    butfor.load("impressions", logs.impressions(6000).with_columns(source=pl.lit("uniform")))
    noise = {"user_id": [f"u{n}" for n in rng.integers(40, size=200)], "item_id": [f"i{n % 30}" for n in range(200)]}
    butfor.load("events", pl.DataFrame(noise), "--type", "view")
    butfor.run("train")
    shown = butfor.json("models", "show")
    assert shown["organic"]
    assert shown["blends"]["outcome"]["signals"] == {}
    logs.store(butfor, events=[logs.event(f"new {n % 2}", "view", f"i{n}", now()) for n in range(6)])
    lists = butfor.csv("recommend", "--users", butfor.file("user_id\nnew 0\nnew 1\n"), "--k", 5)["item_id"]
    assert (logs.evens(lists[:5]), logs.evens(lists[5:])) == (5, 0)
