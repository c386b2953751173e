"""From the log to a result."""

import numpy as np
import polars as pl
import pytest

from butfor.times import DAY, HOUR, MINUTE, now
from tests.support import logs
from tests.support.experiments import START, enrol, planted, purchase


def test_orders_refunds_and_the_horizon(either):
    enrol(either, {"a": "model", "b": "model", "refunded": "model", "h": "holdout"})
    events = [
        *(purchase("a", HOUR, 10, "1"), purchase("a", HOUR, 20, "1"), purchase("a", DAY, 5), purchase("a", DAY, None)),
        purchase("back office", 20 * DAY, -10, "1", "return"),
        *(purchase("b", -MINUTE, 100, "2"), purchase("b", HOUR, -100, "2"), purchase("b", 7 * DAY + 1, 100)),
        purchase("b", HOUR, 100, type_="click"),
        *(purchase("refunded", HOUR, -3), purchase("refunded", 8 * DAY, -50)),
        purchase("h", HOUR, 7),
    ]
    logs.store(either, events=events)
    arms = either.json("lift")["arms"]
    assert [(arm["users"], arm["conversions"], arm["orders"], arm["revenue"]) for arm in arms.values()] == [
        (3, 1, 3, 22),
        (1, 1, 1, 7),
    ]


def test_a_refund_counts_once_and_only_for_the_part_of_its_order_that_does(either):
    enrol(either, {"a": "model", "b": "model", "h": "holdout"})
    shared = [purchase("a", HOUR, 50, "x"), purchase("b", HOUR, 50, "x"), purchase("a", DAY, -30, "x")]
    straddling = [purchase("h", HOUR, 50, "y"), purchase("h", 9 * DAY, 150, "y"), purchase("h", 9 * DAY, -100, "y")]
    logs.store(either, events=shared + straddling)
    assert [arm["revenue"] for arm in either.json("lift")["arms"].values()] == [70, 25]


def test_a_planted_lift_is_found_despite_one_user_with_ten_thousand_purchases(either):
    """Pitfall 11."""
    planted(either, 1)
    logs.store(either, events=[purchase("u0", n, 50) for n in range(10_000)])
    lift = either.json("lift", "e")
    assert [each["verdict"] for each in lift["comparisons"]] == ["better"] * 3
    assert lift["arms"]["holdout"]["orders"] > 10_000
    total = lift["comparisons"][2]["extra_revenue"]
    assert total["low"] < 1000 * 0.2 * 15 < total["high"]
    assert total["horizon"] == "7d"
    assert lift["history"][0]["points"][-1]["low"] == lift["comparisons"][0]["absolute"]["low"]
    assert "Against showing nothing, butfor raises conversion" in either.run("lift")


def test_pending_users_are_left_out_and_dropped_at_the_stop(butfor):
    """Pitfall 4."""
    enrol(butfor, {"a": "model"})
    late = {"experiment": "e", "arm": "model", "enrolled_at": now() - DAY}
    logs.store(butfor, enrolments=[late | {"user_id": "a"}, late | {"user_id": "b"}])
    assert butfor.json("lift")["arms"]["model"].items() >= {"users": 1, "pending": 1}.items()
    butfor.run("experiment", "stop")
    assert butfor.json("lift")["arms"]["model"].items() >= {"users": 1, "pending": 0}.items()
    assert "already" in butfor.refusal("experiment", "start", "e")


def test_lost_users_void_the_verdict(butfor):
    planted(butfor, 1)
    butfor.sql("DELETE FROM enrolments WHERE arm = 'holdout' AND length(user_id) = 5")
    lift = butfor.json("lift")
    assert not lift["sample_ratio_ok"]
    assert {each["verdict"] for each in lift["comparisons"]} == {"inconclusive"}


def test_no_data_gives_null_and_a_reason(either):
    lift = either.json("lift")
    assert (lift["experiment"], lift["exploration"]["ranked"]) == (None, None)
    assert "experiment start" in lift["reason"]
    enrol(either, {"a": "model", "h": "holdout"})
    comparisons = either.json("lift")["comparisons"]
    assert {(each["absolute"], each["reason"]) for each in comparisons} == {(None, "no user has converted")}


def test_pruning_changes_no_result_and_spares_a_running_experiment(either):
    planted(either, 1, users=600)
    either.load("impressions", "user_id,item_id,reward,timestamp\nu,i,1,2001-01-01\nu,i,1,\n")
    logs.store(either, [logs.recommendation("u", ["i"], ago) for ago in (9 * DAY, DAY)])
    assert "running experiment" in either.refusal("prune", "--older-than", "5d")
    either.run("experiment", "stop")
    before = either.json("lift")
    deleted = either.json("prune", "--older-than", "5d")
    assert (deleted["recommendations"], deleted["imported_impressions"]) == (1, 1)
    assert either.export("events").is_empty()
    assert either.json("lift")["comparisons"] == before["comparisons"]
    assert either.export("enrolments").height == 600


def test_with_no_true_effect_ranked_and_explored_items_earn_alike(butfor):
    """The ranked item recurs five times within one window, and users buy regardless."""
    rng, lists, events, at = np.random.default_rng(0), [], [], now() - 9 * HOUR
    for n in range(1000):
        drawn = [f"i{i}" for i in rng.integers(1, 30, 5)]
        lists += [
            logs.recommendation(f"u{n}", ["i0", item], explored=[item], timestamp=at + j)
            for j, item in enumerate(drawn)
        ]
        events += [logs.event(f"u{n}", "purchase", f"i{i}", at + MINUTE) for i in np.flatnonzero(rng.random(30) < 0.2)]
    logs.store(butfor, lists, events)
    found = butfor.json("lift")["exploration"]
    assert found["difference"]["low"] < 0 < found["difference"]["high"]
    assert found["ranked"]["reward_rate"] == pytest.approx(0.2, abs=0.03)


def test_a_plan_uses_the_shops_own_rates(either):
    assert "--conversion" in either.refusal("experiment", "plan")
    visits = pl.DataFrame({"user_id": range(2000), "item_id": "i", "timestamp": START + np.arange(2000) * DAY // 100})
    either.load("events", visits.gather_every(10).with_columns(pl.col("timestamp") + HOUR), "--type", "purchase")
    either.load("events", visits.gather_every(20).with_columns(value=-5), "--type", "refund")
    assert "--conversion" in either.refusal("experiment", "plan")
    either.load("events", visits, "--type", "view")
    plan = either.json("experiment", "plan", "--lift", 0.2)
    assert plan["conversion"] == pytest.approx(0.1, abs=0.002)
    assert plan["days"] == pytest.approx(plan["users"] / 100 + 7, rel=0.02)
    assert either.json("experiment", "plan", "--lift", 0.1)["users"] > 3.5 * plan["users"]
