"""Short rows of numbers that a compiled loop keeps in the processor's vector registers.

Numba works through a short row one number at a time. `Lanes` take one instruction for up to sixteen of them:

    store(roots, row, 0, np.sqrt(load(squares, row, 0, 15)))

They are single-precision, and their count must be a constant. They work with `+`, `*`, `/`, `np.maximum` and
`np.minimum`, also beside a single number, and with `np.sqrt` and `np.sum`. In plain Python they are NumPy arrays, and
`simd_codegen.py` gives a loop the same results. With them, describing and scoring candidates takes under half the time.
"""

import numpy as np
from numpy.typing import NDArray

from butfor.arrays import Floats

Lanes = NDArray[np.float32]

_CACHE_LINE = 64  # bytes


def load(matrix: Floats, row: int, column: int, count: int) -> Lanes:
    """Return `count` numbers from a row of a contiguous matrix, from a column on. The row must have that many."""
    return matrix[row, column : column + count].copy()


def store(matrix: Floats, row: int, column: int, lanes: Lanes) -> None:
    """Write numbers into a row of a contiguous matrix, from a column on. The row must have room for them."""
    matrix[row, column : column + len(lanes)] = lanes


def zeros(count: int) -> Lanes:
    """Return so many zeros."""
    return np.zeros(count, np.float32)


def aligned_zeros(rows: int, columns: int) -> Floats:
    """Return a matrix of zeros that starts on a cache line, since lanes that span two lines are slower to move."""
    numbers = np.zeros(rows * columns + _CACHE_LINE // 4, np.float32)
    first = -np.int64(numbers.ctypes.data) % _CACHE_LINE // 4
    return numbers[first : first + rows * columns].reshape(rows, columns)
