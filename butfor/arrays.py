"""Names for the kinds of array that the maths passes around."""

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
