"""Names for the kinds of array that the maths passes around."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the element type in most operations, so the first two only say what is meant.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]


def sigmoid(logits: Floats) -> Floats:
    """From logits to probabilities, in double precision."""
    return cast(Floats, 1 / (1 + np.exp(-np.maximum(logits, -500, dtype=np.float64))))


def top(scores: Floats, k: int) -> Ints:
    """The positions of each row's k highest scores, best first."""
    if scores.shape[1] <= max(k, 200):
        return (-scores).argsort(axis=1)[:, :k]
    best = scores.argpartition(-k, axis=1)[:, -k:]
    return along(best, (-along(scores, best)).argsort(axis=1))


def along(table: NDArray[Any], positions: Ints) -> NDArray[Any]:
    """`np.take_along_axis` for rows, without its set-up, which outweighs a small batch's work."""
    return table[np.arange(len(table))[:, None], positions]


def padded(lists: Sequence[Sequence[int]]) -> Ints:
    """As rows of one length, filled up with −1."""
    rows = np.full((len(lists), max(map(len, lists))), -1, np.int32)
    for row, numbers in zip(rows, lists, strict=True) if rows.size else ():
        row[: len(numbers)] = numbers
    return rows


def lists_of(groups: Ints, most: int = 256) -> Iterator[tuple[Ints, Ints]]:
    """Rows by their group's number, in rectangles of a bounded size: some groups, and [groups, places] their rows. A
    short list repeats its last row, and a long one comes in several parts."""
    order = np.argsort(groups, kind="stable")
    places = np.arange(len(order)) - groups[order].searchsorted(groups[order])
    firsts = np.flatnonzero(places % most == 0)
    sizes = np.diff(firsts, append=len(order))
    by_size = np.argsort(sizes, kind="stable")
    for start in range(0, len(firsts), most):
        some = by_size[start : start + most]
        steps = np.minimum(np.arange(sizes[some].max()), sizes[some, None] - 1)
        yield groups[order[firsts[some]]], order[firsts[some, None] + steps]


def marked(rows: Ints, size: int) -> Bools:
    """A mark for each of `size` items, true for these."""
    marks = np.zeros(size, bool)
    marks[rows] = True
    return marks
