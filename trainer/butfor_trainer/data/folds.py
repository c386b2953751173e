"""Setting rows aside. It goes by (user, item) pair, so that no copy of a label stays behind."""

import math

import numpy as np
from numpy.typing import NDArray

from butfor.arrays import Bools, Floats, Ints
from butfor.ids import Ids
from butfor.times import NEVER
from butfor_trainer.data.dataset import Dataset, Impressions, Pairs, count_across_ranks, hours_of

GATE_SHARE = 0.1
TUNING_SHARE = 0.1
ENOUGH_HELD_OUT = 12_000
MAX_HELD_OUT = 100_000  # more rows would decide nothing further


def lots(dataset: Dataset, rows: Pairs, salt: int) -> Floats:
    """A number in [0, 1) for each row that depends only on the salt and the pair's ids."""
    return _lots(_keys(dataset.users)[rows.user], _keys(dataset.items)[rows.item], salt)


def _lots(users: NDArray[np.uint64], others: NDArray[np.uint64], salt: int) -> Floats:
    mixed = users * np.uint64(0x9E3779B97F4A7C15)
    mixed += others + np.uint64(salt * 0xD1342543DE82EF95 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(40)).astype(np.float32) / 2**24


def fold_of_each(users: Ids, parts: int, seed: int) -> Ints:
    """A fold for each user, and a last for the unknown one. It depends only on the seed and the user's id."""
    return np.append(parts * _lots(_keys(users), np.zeros(1, np.uint64), seed), 0).astype(np.int8)


def _keys(ids: Ids) -> NDArray[np.uint64]:
    keys = np.empty(len(ids), np.uint64)
    keys[ids.numbers] = ids.keys
    return keys


def is_gate_pair(dataset: Dataset, rows: Pairs) -> Bools:
    """The same tenth of all pairs, whatever the seed and however the log grows."""
    return lots(dataset, rows, salt=0) < GATE_SHARE


def gate_rows(dataset: Dataset, rows: Impressions) -> Impressions:
    """All ranks' uniform rows on the gate's pairs."""
    uniform = rows[rows.uniform]
    return uniform[is_gate_pair(dataset, uniform)].all_gathered()


def folds(
    dataset: Dataset, rows: Impressions, parts: int, seed: int, *, every: bool = False, by_hour: bool = False
) -> list[Impressions]:
    """Disjoint shares of the pairs, for cross-fitting. Where rows are plentiful a few folds hold
    enough of them, and unless `every` is asked for, the rest are not made. `by_hour` keeps together the
    rows that a user was shown in one hour."""
    draws, total = lots(dataset, rows, salt=2 * seed + 2), max(count_across_ranks(rows), 1)
    if by_hour:
        hourly = _lots(_keys(dataset.users)[rows.user], hours_of(rows).item.astype(np.uint64), salt=2 * seed + 2)
        draws = np.where(rows.timestamp == NEVER, draws, hourly)
    share = min(1 / parts, MAX_HELD_OUT / total)
    made = parts if every else min(parts, math.ceil(ENOUGH_HELD_OUT / (share * total)))
    return [rows[(draws >= n / parts) & (draws < n / parts + share)].all_gathered() for n in range(made)]


def tuning_rows(dataset: Dataset, seed: int) -> Impressions:
    """All ranks' rows to choose penalties on: a tenth of each source's, up to a limit."""
    rows = dataset.impressions
    shares = [
        min(TUNING_SHARE, MAX_HELD_OUT / 2 / max(count_across_ranks(part), 1)) for part in (~rows.uniform, rows.uniform)
    ]
    share_of_row = np.array(shares, np.float32)[rows.uniform.view(np.uint8)]
    return rows[lots(dataset, rows, salt=2 * seed + 1) < share_of_row].all_gathered()
