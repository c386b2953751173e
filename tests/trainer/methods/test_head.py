from dataclasses import replace

import numpy as np

from butfor.arrays import sigmoid
from butfor_cli.demo.client import LocalClient
from butfor_trainer.data.dataset import CONTROL, TRIAL, UNIFORM, Impressions
from butfor_trainer.methods.head import Head, ScoredRows
from tests.support import logs


def test_noise_earns_no_weight_and_ranked_does_no_better_than_explored(butfor):
    """Each click is also an event, which would give its own label away if it were left in."""
    butfor.settings |= {"attribution_window": "1h", "explore": "slate", "epsilon": 0.7}
    butfor.load("items", logs.catalogue(200))
    rng, users = np.random.default_rng(0), [f"u{n % 500}" for n in range(2000)]
    with butfor.serve() as service:
        answers = LocalClient(service.port).post("/v1/recommendations", [{"user_id": user} for user in users])
        clicks = [
            {
                "user_id": user,
                "type": "click",
                "item_id": item["item_id"],
                "recommendation_id": answer["recommendation_id"],
            }
            for user, answer in zip(users, answers, strict=True)
            for item in answer["items"]
            if rng.random() < 0.2
        ]
        service.feedback(*clicks)
        service.drained()
    for table in "recommendations", "events":
        butfor.sql(f"UPDATE {table} SET timestamp = timestamp - 7200000000")
    butfor.run("train")
    model = butfor.json("models", "show", 1)
    assert abs(model["metrics"]["auc"] - 0.5) < 0.08
    assert max(map(abs, model["signals"].values())) < 0.12
    assert abs(butfor.json("lift")["exploration"]["difference"]["estimate"]) < 0.03


def test_a_signal_is_not_credited_with_the_placement_that_it_was_shown_at():
    rng = np.random.default_rng(0)
    in_cart, zeros = rng.random(5000) < 0.5, np.zeros(5000, np.int32)
    rows = Impressions.plain(zeros, zeros, rng.random(5000) < np.where(in_cart, 0.5, 0.1), UNIFORM)
    signals = {"higher in the cart": in_cart + rng.normal(0, 0.5, 5000)}
    blind, told = (Head.fit(ScoredRows(replace(rows, placement=each), signals), {}) for each in (zeros, in_cart * 7))
    assert blind.weights["higher in the cart"] > 0.8 > 0.1 > abs(told.weights["higher in the cart"])


def test_a_signal_is_not_credited_with_the_lower_reward_rate_of_trials():
    rng = np.random.default_rng(0)
    is_trial = rng.random(5000) < 0.5
    zeros = np.zeros(5000, np.int32)
    rewards = rng.random(5000) < np.where(is_trial, 0.1, 0.5)
    rows = Impressions.plain(zeros, zeros, rewards, np.where(is_trial, TRIAL, CONTROL))
    head = Head.fit(ScoredRows(rows, {"lower in trials": rng.normal(0, 0.5, 5000) - is_trial}), {})
    assert abs(head.weights["lower in trials"]) < 0.1
    assert abs(head.intercept) < 0.15


def rows_with_idle_signals(rng, count, *, taste_weight=0.0):
    """About one row in fifty is rewarded. Rewards follow the organic score, and the taste only if it has a weight."""
    signals = {name: rng.normal(size=count) for name in ["history", "cause", "taste", *"abcdefgh"]}
    rewards = rng.random(count) < sigmoid(signals["history"] + taste_weight * signals["taste"] - 4.4)
    zeros = np.zeros(count, np.int32)
    return ScoredRows(Impressions.plain(zeros, zeros, rewards, UNIFORM), signals)


def test_luck_among_forty_rewards_does_not_move_the_lists_far_from_the_organic_order():
    rng = np.random.default_rng(0)
    for _ in range(200):
        weights = dict(Head.fit_around_organic(rows_with_idle_signals(rng, 2000), {"cause": 1.0}).weights)
        organic_weight = weights.pop("history")
        assert np.linalg.norm(list(weights.values())) < 0.5 * organic_weight


def test_a_signal_that_matters_gets_most_of_its_weight_beside_the_organic_score():
    rows = rows_with_idle_signals(np.random.default_rng(0), 5000, taste_weight=1.0)
    assert 0.5 < Head.fit_around_organic(rows, {"cause": 1.0}).weights["taste"] < 1.3
