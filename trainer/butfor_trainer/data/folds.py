"""Setting rows aside. It goes by (user, item) pair, so that no copy of a label stays behind."""

import math

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.ids import Ids
from butfor_trainer.data.dataset import Dataset, Impressions, Pairs, count_across_ranks

GATE_SHARE = 0.1
TUNING_SHARE = 0.1
ENOUGH_HELD_OUT = 12_000
MAX_HELD_OUT = 100_000  # more rows would decide nothing further


def lots(dataset: Dataset, rows: Pairs, salt: int) -> Floats:
    """A number in [0, 1) for each row that depends only on the salt and the pair's ids."""
    mixed = _keys(dataset.users)[rows.user] * np.uint64(0x9E3779B97F4A7C15)
    mixed += _keys(dataset.items)[rows.item] + np.uint64(salt * 0xD1342543DE82EF95 % 2**64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):  # SplitMix64
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return (mixed >> np.uint64(40)).astype(np.float32) / 2**24


def _keys(ids: Ids) -> np.typing.NDArray[np.uint64]:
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


def folds(dataset: Dataset, rows: Impressions, parts: int, seed: int, *, every: bool = False) -> list[Impressions]:
    """Disjoint shares of the pairs, for cross-fitting. Where rows are plentiful a few folds hold
    enough of them, and unless `every` is asked for, the rest are not made."""
    draws, total = lots(dataset, rows, salt=2 * seed + 2), max(count_across_ranks(rows), 1)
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
