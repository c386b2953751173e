"""Signals that need no fitting: how often each user and item comes up, and how often it is rewarded."""

import numpy as np

from butfor.arrays import Floats
from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.dataset import Dataset, Pairs
from butfor_trainer.fitting.folding import of_items, of_users

SMOOTHING = 10  # impressions' worth of the overall rate in each user's and item's own


def ln_counts(dataset: Dataset, pairs: Pairs) -> tuple[EmbeddingTables, EmbeddingTables]:
    """ln(1 + how many of these pairs), for the user and for the item."""
    by_user, by_item = dataset.counts_across_ranks(pairs)
    return _by_side(np.log1p(by_user), np.log1p(by_item))


def reward_rates(dataset: Dataset) -> tuple[EmbeddingTables, EmbeddingTables]:
    """The log-odds of the user's and of the item's smoothed reward rate."""
    rows = dataset.impressions
    shown, rewarded = dataset.counts_across_ranks(rows), dataset.counts_across_ranks(rows, rows.reward)
    overall = (rewarded[0].sum() + 0.5) / (shown[0].sum() + 1)
    rates = [(hits + SMOOTHING * overall) / (tries + SMOOTHING) for hits, tries in zip(rewarded, shown, strict=True)]
    return _by_side(*(np.log(rate / (1 - rate)) for rate in rates))


def _by_side(by_user: Floats, by_item: Floats) -> tuple[EmbeddingTables, EmbeddingTables]:
    return of_users(by_user, len(by_item)), of_items(by_item, len(by_user))
