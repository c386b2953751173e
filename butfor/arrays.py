"""Names for the kinds of NumPy array that the maths passes around, and a few operations on them."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the element type in most operations, so the first two only say what is meant.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]

_LOWEST_LOGIT = -500  # the exponential of a lower one's negation would overflow
_SORTED_WHOLE = 200  # up to this many columns, sorting all of a row is quicker than partitioning it first


def sigmoid(logits: Floats) -> Floats:
    """Convert logits to probabilities, in double precision."""
    return cast(Floats, 1 / (1 + np.exp(-np.maximum(logits, _LOWEST_LOGIT, dtype=np.float64))))


def top(scores: Floats, k: int) -> Ints:
    """Return the column numbers of each row's k highest scores, best first, in the shape [rows, k]."""
    if scores.shape[1] <= max(k, _SORTED_WHOLE):
        return (-scores).argsort(axis=1)[:, :k]
    best = scores.argpartition(-k, axis=1)[:, -k:]
    order = (-take_along_rows(scores, best)).argsort(axis=1)
    return take_along_rows(best, order)


def take_along_rows(table: NDArray[Any], positions: Ints) -> NDArray[Any]:
    """Return, for each row of a table, its entries at that row's column `positions`.

    This is `np.take_along_axis(table, positions, axis=1)` without its set-up, which outweighs a small batch's work.
    """
    return table[np.arange(len(table))[:, None], positions]


def side_by_side(*tables: NDArray[Any]) -> NDArray[Any]:
    """Join tables that have the same number of rows. This is `np.hstack` without its set-up."""
    return np.concatenate(tables, axis=1)


def padded(lists: Sequence[Sequence[int]]) -> Ints:
    """Stack lists of different lengths as the rows of one array, filling the short rows up with −1."""
    width = max(map(len, lists))
    if not width:
        return np.empty((len(lists), 0), np.int32)
    return np.array([[*numbers, *[-1] * (width - len(numbers))] for numbers in lists], np.int32)


def rows_by_group(groups: Ints, most: int = 256) -> Iterator[tuple[Ints, Ints]]:
    """Gather row numbers by their group, in rectangular batches of at most `most` groups by `most` rows.

    `groups` holds each row's group number. Each batch is a pair: some group numbers, and an array [groups, places] of
    their row numbers. A group that is shorter than its batch is wide repeats its last row, and one with more than
    `most` rows comes in several parts.
    """
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    firsts = np.flatnonzero(places % most == 0)
    sizes = np.diff(firsts, append=len(order))
    by_size = np.argsort(sizes, kind="stable")
    for start in range(0, len(firsts), most):
        batch = by_size[start : start + most]
        steps = np.minimum(np.arange(sizes[batch].max()), sizes[batch, None] - 1)
        yield groups[order[firsts[batch]]], order[firsts[batch, None] + steps]


def starts_of(sizes: Ints | Bools | list[int]) -> Ints:
    """Return the offsets at which runs of these sizes start when laid end to end, followed by their total size."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(firsts: Ints, ends: Ints) -> Ints:
    """Return the concatenation of `range(first, end)` for each pair of a first and an end."""
    sizes = ends - firsts
    starts = starts_of(sizes)
    return cast(Ints, np.repeat(firsts - starts[:-1], sizes) + np.arange(starts[-1]))


def with_entries(column: NDArray[Any], indices: Ints, entries: NDArray[Any]) -> NDArray[Any]:
    """Return a copy of a column with these entries set, or the column itself if it has them already.

    The column's last entry is a blank that stands for all later places, and the copy grows so that it stays the last.
    """
    entries = entries.astype(column.dtype)
    if np.array_equal(column.take(indices, mode="clip"), entries, equal_nan=True):
        return column
    growth = max(indices.max() + 2 - len(column), 0)
    changed = np.append(column, column[-1:].repeat(growth))
    changed[indices] = entries
    return changed


def mask_of(rows: Ints, size: int) -> Bools:
    """Return a boolean mask of length `size` that is true at the given row numbers."""
    marks = np.zeros(size, bool)
    marks[rows] = True
    return marks
