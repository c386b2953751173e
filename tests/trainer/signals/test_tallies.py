import numpy as np
import polars as pl

from butfor_trainer.signals.tallies import reward_log_odds
from tests.support import logs


def test_an_item_loses_nothing_by_being_shown_in_trials_where_all_do_worse():
    rng = np.random.default_rng(0)
    item = rng.integers(10, size=40_000)
    is_trial = rng.random(len(item)) < np.where(item < 5, 0.8, 0.1)
    rows = {
        "user_id": "u",
        "item_id": [f"i{number}" for number in item],
        "reward": (rng.random(len(item)) < np.where(is_trial, 0.05, 0.3)).astype(int),
        "source": np.where(is_trial, "trial", "control"),
    }
    _, by_item = reward_log_odds(logs.as_dataset(pl.DataFrame(rows)))
    assert np.ptp(by_item.items[:-1]) < 0.35  # by plain rates, the much tried items would lose 1.2
