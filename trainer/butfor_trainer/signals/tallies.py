"""Signals that need no fitting: how often each user and each item occurs, and how often it is rewarded."""

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.dataset import TRIAL, Dataset, Impressions, UserItemPairs, count_across_ranks
from butfor_trainer.fitting.folding import item_score_tables, user_score_tables

SMOOTHING = 10  # impressions' worth of the overall rate that is mixed into each user's and item's own


def ln_counts(dataset: Dataset, pairs: UserItemPairs) -> tuple[EmbeddingTables, EmbeddingTables]:
    """Return two scores: ln(1 + the number of `pairs` that the user is in), and the same for the item.

    Each comes as a user table and an item table whose inner product is the score, so that it can be added to others.
    Under torchrun, every rank must call this.
    """
    counts = dataset.counts_across_ranks(pairs)
    return _user_and_item_signals(np.log1p(counts.by_user), np.log1p(counts.by_item))


def reward_log_odds(dataset: Dataset) -> tuple[EmbeddingTables, EmbeddingTables]:
    """Return two scores: the log-odds of the user's smoothed reward rate in the impressions, and of the item's.

    Each comes as a user table and an item table whose inner product is the score, so that it can be added to others.
    Under torchrun, every rank must call this.
    """
    rows = dataset.impressions
    shown = dataset.counts_across_ranks(rows, _exposures(rows))
    rewarded = dataset.counts_across_ranks(rows, rows.reward)
    overall_rate = (rewarded.by_user.sum() + 0.5) / (shown.by_user.sum() + 1)

    def log_odds(rewards: Floats, impressions: Floats) -> Floats:
        rate = (rewards + SMOOTHING * overall_rate) / (impressions + SMOOTHING)
        odds: Floats = rate / (1 - rate)
        return np.log(odds)

    return _user_and_item_signals(log_odds(rewarded.by_user, shown.by_user), log_odds(rewarded.by_item, shown.by_item))


def _exposures(rows: Impressions) -> Floats | None:
    """Return how much of an impression each row counts for, or None if all count for one.

    Trials have a reward rate of their own. Where it is lower than the others', their rows count for that much less, so
    that no item loses by being tried.
    """
    is_trial = rows.source == TRIAL
    if not count_across_ranks(is_trial):
        return None

    def reward_rate(among: Bools) -> float:
        return (count_across_ranks(rows.reward & among) + 0.5) / (count_across_ranks(among) + 1)

    return np.where(is_trial, min(reward_rate(is_trial) / reward_rate(~is_trial), 1), 1)


def _user_and_item_signals(by_user: Floats, by_item: Floats) -> tuple[EmbeddingTables, EmbeddingTables]:
    return user_score_tables(by_user, len(by_item)), item_score_tables(by_item, len(by_user))
