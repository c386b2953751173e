"""The highest cells of a product of sparse matrices, which is far too large to hold.

A thread works on one row at a time, so its memory is one row's, be that a best seller's.
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numba import types

from butfor.arrays import Floats, Ints
from butfor.organic.kernels import MATRIX, STARTS, compiled
from butfor.organic.sparse import SparseRows, starts_of


def best_products(left: SparseRows, right: SparseRows, kept: Ints) -> SparseRows:
    """Of a square product, each row's so many highest cells that are above 0 and off the diagonal; best first."""
    starts, threads = starts_of(np.where(np.diff(left.starts) > 0, kept, 0)), torch.get_num_threads()
    columns, values = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32)
    matrices = left.starts, left.columns, left.values, right.starts, right.columns, right.values
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda first: _fill(*matrices, starts, columns, values, first, threads), range(threads)))
    filled = values > 0
    return SparseRows(starts_of(filled)[starts], columns[filled], values[filled, None])


@compiled(*MATRIX, *MATRIX, STARTS, types.int32[::1], types.float32[::1], types.int64, types.int64)
def _fill(
    starts: Ints,
    columns: Ints,
    values: Floats,
    b_starts: Ints,
    b_columns: Ints,
    b_values: Floats,
    out_starts: Ints,
    out_columns: Ints,
    out: Floats,
    first_row: int,
    stride: int,
) -> None:
    """Every so many rows. Of equal cells, the one that is met first wins."""
    width = len(out_starts) - 1
    sums, met = np.zeros(width, np.float32), np.empty(width + 1, np.int32)
    for row in range(first_row, width, stride):
        first, last, count = out_starts[row], out_starts[row + 1] - 1, 0
        if first > last:
            continue
        for entry in range(starts[row], starts[row + 1]):
            via, weight = columns[entry], values[entry, 0]
            for b_entry in range(b_starts[via], b_starts[via + 1]):
                column, term = b_columns[b_entry], weight * b_values[b_entry, 0]
                met[count] = column
                count += sums[column] == 0 and term > 0
                sums[column] += term
        for column in met[:count]:
            total, sums[column], place = sums[column], 0, last
            if total > out[last] and column != row:
                while place > first and out[place - 1] < total:
                    out[place], out_columns[place] = out[place - 1], out_columns[place - 1]
                    place -= 1
                out[place], out_columns[place] = total, column
