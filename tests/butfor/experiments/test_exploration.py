import numpy as np
import pytest

from butfor.times import HOUR, MINUTE, now
from tests.support import logs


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


def test_a_trials_impressions_count_as_neither_ranked_nor_explored(butfor):
    lists = [logs.recommendation(f"u{n}", ["i0", "i1"], explored=["i1"]) for n in range(10)]
    trials = [logs.drawn(f"t{n}", [["i0", "i1"], ["i2", "i3"]], [0.8, 0.1], shown=1) for n in range(30)]
    clicks = [logs.event(row["user_id"], "click", "i2", row["timestamp"] + MINUTE) for row in trials]
    logs.store(butfor, lists + trials, clicks)
    found = butfor.json("lift")["exploration"]
    assert found["ranked"] == found["explored"] == {"impressions": 10, "reward_rate": 0}
