"""Names for the kinds of array that the maths passes around."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

# NumPy's stubs lose the element type in most operations, so the first two only say what is meant.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[np.bool_]


def sigmoid(logits: Floats) -> Floats:
    return cast(Floats, 1 / (1 + np.exp(-np.clip(logits.astype(np.float64), -500, 500))))


def top(scores: Floats, k: int) -> Ints:
    """The positions of each row's k highest scores, best first."""
    if k >= scores.shape[1]:
        return np.argsort(-scores, axis=1, kind="stable")
    best = np.argpartition(scores, -k, axis=1)[:, -k:]
    order = np.argsort(-np.take_along_axis(scores, best, axis=1), axis=1, kind="stable")
    return np.take_along_axis(best, order, axis=1)
