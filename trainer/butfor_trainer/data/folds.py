"""Setting rows aside: for the gate, for tuning, and as folds for cross-fitting.

Rows are set aside by a hash of their (user, item) pair, so that no copy of a held-out label stays behind. The hash is
of the ids and not of their numbers, so it is the same on every rank and in every later training.
"""

import math

import numpy as np
from numpy.typing import NDArray

from butfor.arrays import Bools, Floats, Ints
from butfor.ids import Ids
from butfor.times import NEVER
from butfor_trainer.data.dataset import Dataset, Impressions, UserItemPairs, count_across_ranks, user_hours

GATE_SHARE = 0.1
TUNING_SHARE = 0.1
ENOUGH_HELD_OUT = 12_000  # rows, after which no further fold is made
MAX_HELD_OUT = 100_000  # more rows would decide nothing further
MAX_SAMPLED_REWARDS = 20_000
UNREWARDED_PER_REWARD = 10  # more would say little more

# Each use hashes with its own salt, so that the sets are independent: the gate's is 0, tuning's are odd, and the folds'
# are even.
_GATE_SALT = 0
_DRAW_BITS = 24  # as many as a float32 holds exactly


def is_gate_pair(dataset: Dataset, rows: UserItemPairs) -> Bools:
    """Return, for each row, whether its (user, item) pair is in the tenth of all pairs reserved for the gate.

    The gate is the check of whether a new version may go live. Its tenth is the same whatever the seed and however the
    log grows.
    """
    return _pair_draws(dataset, rows, _GATE_SALT) < GATE_SHARE


def select_gate_rows(dataset: Dataset, rows: Impressions) -> Impressions:
    """Return the impressions of all ranks that chance chose and whose (user, item) pair is reserved for the gate.

    The gate is the check of whether a new version may go live. Under torchrun, every rank must call this.
    """
    uniform = rows[rows.uniform]
    return uniform[is_gate_pair(dataset, uniform)].all_gathered()


def select_tuning_rows(dataset: Dataset, seed: int) -> Impressions:
    """Return the impressions of all ranks on which to choose penalties.

    They are a tenth of the rows that a ranker chose and a tenth of those that chance chose, but at most about
    MAX_HELD_OUT / 2 of either. Under torchrun, every rank must call this.
    """
    rows = dataset.impressions

    def share_of(sample: Bools) -> np.float32:
        return np.float32(min(TUNING_SHARE, MAX_HELD_OUT / 2 / max(count_across_ranks(sample), 1)))

    control_share = share_of(~rows.uniform)
    uniform_share = share_of(rows.uniform)
    draws = _pair_draws(dataset, rows, salt=2 * seed + 1)
    return rows[draws < np.where(rows.uniform, uniform_share, control_share)].all_gathered()


def make_folds(
    dataset: Dataset, rows: Impressions, count: int, *, seed: int, by_hour: bool = False
) -> list[Impressions]:
    """Divide the rows of all ranks by their (user, item) pairs into up to `count` disjoint folds, for cross-fitting.

    A fold has at most about MAX_HELD_OUT rows. Where rows are plentiful the first few folds hold enough of them, and
    the other folds are not made. With `by_hour`, dated rows are divided by user and hour instead,
    which keeps a visit together. Under torchrun, every rank must call this.
    """
    salt = 2 * seed + 2
    draws = _pair_draws(dataset, rows, salt)
    if by_hour:
        hours = user_hours(rows).item.astype(np.uint64)
        hourly_draws = _hash_to_unit(_hashes(dataset.users)[rows.user], hours, salt)
        draws = np.where(rows.timestamp == NEVER, draws, hourly_draws)

    total = max(count_across_ranks(rows), 1)
    share = min(1 / count, MAX_HELD_OUT / total)
    needed = min(count, math.ceil(ENOUGH_HELD_OUT / (share * total)))
    folds = []
    for number in range(needed):
        start = number / count
        folds.append(rows[(draws >= start) & (draws < start + share)].all_gathered())
    return folds


def sample_by_reward(dataset: Dataset, rows: Impressions, seed: int) -> Impressions:
    """Return a sample of all ranks' rows that has a larger share of the rewarded ones, where those are rare.

    It has at most about MAX_SAMPLED_REWARDS rewarded rows and MAX_HELD_OUT others. A logistic regression on it gets the
    same weights as on all the rows, but for its intercept. Under torchrun, every rank must call this.
    """
    rewarded = count_across_ranks(rows.reward)
    unrewarded = count_across_ranks(~rows.reward)
    rewarded_share = np.float32(MAX_SAMPLED_REWARDS / max(rewarded, 1))
    unrewarded_share = np.float32(min(UNREWARDED_PER_REWARD * rewarded, MAX_HELD_OUT) / max(unrewarded, 1))
    # The time is hashed too, so that the showings of one pair are not kept or dropped together.
    showings = _hashes(dataset.items)[rows.item] + rows.timestamp.astype(np.uint64)
    draws = _hash_to_unit(_hashes(dataset.users)[rows.user], showings, salt=2 * seed + 2)
    return rows[draws < np.where(rows.reward, rewarded_share, unrewarded_share)].all_gathered()


def assign_user_folds(users: Ids, count: int, seed: int) -> Ints:
    """Return a fold from 0 to `count` − 1 for each user, followed by fold 0 for the unknown user.

    A user's fold depends only on their id and the seed.
    """
    draws = _hash_to_unit(_hashes(users), np.zeros(1, np.uint64), seed)
    return np.append(count * draws, 0).astype(np.int8)


def _pair_draws(dataset: Dataset, rows: UserItemPairs, salt: int) -> Floats:
    """Return a number in [0, 1) for each row, which depends only on the salt and the ids of the row's pair."""
    return _hash_to_unit(_hashes(dataset.users)[rows.user], _hashes(dataset.items)[rows.item], salt)


def _hash_to_unit(first: NDArray[np.uint64], second: NDArray[np.uint64], salt: int) -> Floats:
    """Mix two arrays of hashes and a salt into numbers that are uniform in [0, 1), by SplitMix64's steps."""
    mixed = first * np.uint64(0x9E3779B97F4A7C15)
    mixed += second + np.uint64(salt * 0xD1342543DE82EF95 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    draws: Floats = (mixed >> np.uint64(64 - _DRAW_BITS)).astype(np.float32) / 2**_DRAW_BITS
    return draws


def _hashes(ids: Ids) -> NDArray[np.uint64]:
    """Return each id's hash, in order of the ids' numbers."""
    hashes = np.empty(len(ids), np.uint64)
    hashes[ids.numbers] = ids.keys
    return hashes
