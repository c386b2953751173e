"""The compiled loops behind `SparseRows`.

They find a column in the row at hand through a *sparse set* (Briggs and Torczon, 1993). `slots[column]` says where the
column stands, and is believed only if that place really holds that column. So `slots` is never initialised or cleared,
and a row costs only as much as the cells that it touches.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.compiled import (
    ByteMatrix,
    Float32Matrix,
    Float32Vector,
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Int64Vector,
    Record,
    compiled,
)
from butfor.ids import UNKNOWN
from butfor.organic.ranking import open_bits, put_best
from butfor.simd import load, store, zeros

NO_CELL = -1
_MOST_WEIGHTS = 4


@dataclass(frozen=True, eq=False)
class SparseArrays(Record):
    """The three arrays of a matrix in compressed sparse row form. A cell holds a number for each of some *channels*."""

    starts: Int64Vector  # row r has the cells from starts[r] up to starts[r + 1]
    columns: Int32Vector
    values: Float32Matrix  # [cells, channels]


class SparseTuple(NamedTuple):
    """A sparse matrix as a compiled loop makes it: a plain tuple of the three arrays of `SparseArrays`."""

    starts: Ints
    columns: Ints
    values: Floats


def find_or_add(column: int, columns: Ints, count: int, slots: Ints) -> int:
    """Return where a column stands among the first `count` of `columns`, or else put it after them and return `count`.

    The column must not be UNKNOWN, and `columns` must have room for one more. `slots` is their sparse set, of unsigned
    numbers. This takes no branch, since the processor could not guess it.
    """
    guess = min(slots[np.uint32(column)], np.uint32(count))
    slot = guess if columns[guess] == column else np.uint32(count)
    columns[slot] = column
    slots[np.uint32(column)] = slot
    return int(slot)


def most_cells_of_product(starts: Ints, columns: Ints, right: SparseArrays, width: int) -> tuple[int, int]:
    """Return upper bounds on the number of cells in a product of two sparse matrices: in all, and in any one row.

    `starts` and `columns` are the left matrix's, and `right` has `width` columns.
    """
    in_all = in_a_row = 0
    for row in range(len(starts) - 1):
        touched = 0
        for via in columns[starts[row] : starts[row + 1]]:
            if 0 <= via < len(right.starts) - 1:
                touched += right.starts[via + 1] - right.starts[via]
        in_all += min(touched, width)
        in_a_row = max(in_a_row, min(touched, width))
    return in_all, in_a_row


@compiled
def product(left: SparseArrays | SparseTuple, right: SparseArrays, width: int) -> SparseTuple:
    """Multiply two sparse matrices.

    `right` has `width` columns, and counts as empty past its last row. A cell holds several numbers, called channels.
    The product has one for every pair of the two matrices' channels, ordered by `right`'s first.
    """
    channels = left.values.shape[1]
    most_cells, _ = most_cells_of_product(left.starts, left.columns, right, width)
    starts = np.zeros(len(left.starts), np.int64)
    columns = np.empty(most_cells + 1, np.int32)
    values = np.zeros((most_cells, right.values.shape[1] * channels), np.float32)
    slots = np.empty(width, np.uint32)
    for row in range(len(left.starts) - 1):
        row_columns = columns[starts[row] :]
        sums = values[starts[row] :]
        count = 0
        for cell in range(left.starts[row], left.starts[row + 1]):
            via = left.columns[cell]
            if not 0 <= via < len(right.starts) - 1:
                continue
            for right_cell in range(right.starts[via], right.starts[via + 1]):
                if right.columns[right_cell] == UNKNOWN:
                    continue
                slot = find_or_add(right.columns[right_cell], row_columns, count, slots)
                count += slot == count
                for one in range(right.values.shape[1]):
                    for other in range(channels):
                        sums[slot, one * channels + other] += right.values[right_cell, one] * left.values[cell, other]
        starts[row + 1] = starts[row] + count
    return SparseTuple(starts, columns[: starts[-1]], values[: starts[-1]])


@compiled
def merged(matrix: SparseArrays | SparseTuple, width: int) -> SparseTuple:
    """Add up the cells of a sparse matrix that share a row and a column."""
    starts = np.zeros(len(matrix.starts), np.int64)
    columns = np.empty(len(matrix.columns), np.int32)
    values = np.zeros(matrix.values.shape, np.float32)
    slots = np.empty(width, np.uint32)
    for row in range(len(starts) - 1):
        row_columns = columns[starts[row] :]
        count = 0
        for cell in range(matrix.starts[row], matrix.starts[row + 1]):
            if 0 <= matrix.columns[cell] < width:
                slot = find_or_add(matrix.columns[cell], row_columns, count, slots)
                count += slot == count
                for channel in range(matrix.values.shape[1]):
                    values[starts[row] + slot, channel] += matrix.values[cell, channel]
        starts[row + 1] = starts[row] + count
    return SparseTuple(starts, columns[: starts[-1]], values[: starts[-1]])


@compiled
def taken_rows(matrix: SparseArrays, rows: Int64Vector) -> SparseTuple:
    """Return a matrix of the given rows. A negative number counts from the last row."""
    firsts = matrix.starts[:-1]
    ends = matrix.starts[1:]
    starts = np.zeros(len(rows) + 1, np.int64)
    for number, row in enumerate(rows):
        if not -len(firsts) <= row < len(firsts):
            raise IndexError("the matrix has no such row")
        starts[number + 1] = starts[number] + ends[row] - firsts[row]
    columns = np.empty(starts[-1], np.int32)
    values = np.empty((len(columns), matrix.values.shape[1]), np.float32)
    for number, row in enumerate(rows):
        _copy_cells(matrix, firsts[row], ends[row], columns[starts[number] :], values[starts[number] :])
    return SparseTuple(starts, columns, values)


@compiled
def joined(left: SparseArrays, right: SparseArrays) -> SparseTuple:
    """Join two sparse matrices of equal height, so that each row has the left one's cells and then the right one's."""
    if len(left.starts) != len(right.starts) or left.values.shape[1] != right.values.shape[1]:
        raise ValueError("the matrices differ in their rows or their channels")
    starts = left.starts + right.starts
    columns = np.empty(starts[-1], np.int32)
    values = np.empty((len(columns), left.values.shape[1]), np.float32)
    for row in range(len(starts) - 1):
        middle = left.starts[row + 1] + right.starts[row]
        _copy_cells(left, left.starts[row], left.starts[row + 1], columns[starts[row] :], values[starts[row] :])
        _copy_cells(right, right.starts[row], right.starts[row + 1], columns[middle:], values[middle:])
    return SparseTuple(starts, columns, values)


def _copy_cells(matrix: SparseArrays, first: int, end: int, columns: Ints, values: Floats) -> None:
    """Copy a run of a matrix's cells to the start of two arrays."""
    for place, column in enumerate(matrix.columns[first:end]):
        columns[place] = column
    numbers = values.reshape(-1)
    for place, number in enumerate(matrix.values[first:end].reshape(-1)):
        numbers[place] = number


def find_cells(matrix: SparseArrays, row: int, wanted: Ints, slots: Ints) -> Ints:
    """Look up some columns in one row of a sparse matrix, and return the position of each one's cell.

    A position indexes the matrix's `columns` and `values`. It is NO_CELL for a column that the row lacks. Only a
    compiled loop may call this.

    `slots` is room for a sparse set, with one entry more than the matrix has columns, which UNKNOWN indexes.
    """
    first = matrix.starts[row]
    end = matrix.starts[row + 1]
    cells = np.full(len(wanted), NO_CELL, np.int32)
    if first < end:
        for cell in range(first, end):
            slots[matrix.columns[cell]] = cell
        for place, column in enumerate(wanted):
            cell = min(max(slots[column], first), end - 1)
            cells[place] = cell if (matrix.columns[cell] == column) & (column != UNKNOWN) else NO_CELL
    return cells


@compiled
def gather(matrix: SparseArrays, wanted: Int32Matrix, width: int) -> Floats:
    """Look up each row of a sparse matrix in the columns that its row of `wanted` names, with zeros for absent cells.

    The matrix has `width` columns. The result is [rows, places, channels], a channel being one of a cell's numbers.
    """
    slots = np.empty(width + 1, np.int32)
    gathered = np.zeros((len(wanted), wanted.shape[1], matrix.values.shape[1]), np.float32)
    for row in range(len(wanted)):
        for place, cell in enumerate(find_cells(matrix, row, wanted[row], slots)):
            if cell != NO_CELL:
                for channel in range(matrix.values.shape[1]):
                    gathered[row, place, channel] = matrix.values[cell, channel]
    return gathered


@compiled
def dots(weights: SparseArrays, vectors: SparseArrays, row_of: Int32Vector, wanted: Int32Matrix, width: int) -> Floats:
    """Measure how alike each of some wanted items is to a weighted set of items, such as a person's history.

    Each item has a sparse vector, such as that of its words. The set's vectors are added up by their weights, and the
    measure is the inner product of that sum with the wanted item's vector.

    Each row of `weights` has some items, and its row of `wanted` has the others. An item's vector is the row that
    `row_of` names in `vectors`, which has `width` columns. The result is [rows, places, channels], with a channel for
    each of an item's weights, of which there may be up to four.
    """
    channels = weights.values.shape[1]
    if channels > _MOST_WEIGHTS:
        raise ValueError("the items have too many weights")
    sums = product(SparseTuple(weights.starts, row_of[weights.columns], weights.values), vectors, width)
    products = np.zeros((len(wanted), wanted.shape[1], channels), np.float32)
    slots = np.empty(width, np.uint32)
    for row in range(len(wanted)):
        first = sums.starts[row]
        count = sums.starts[row + 1] - first
        if not count:
            continue
        columns = np.full(count + 1, UNKNOWN, np.int32)  # this and `values` end with a cell for any other column
        values = np.zeros((count + 1, _MOST_WEIGHTS), np.float32)
        for slot in range(count):
            columns[slot] = sums.columns[first + slot]
            slots[columns[slot]] = slot
            for channel in range(channels):
                values[slot, channel] = sums.values[first + slot, channel]

        # In a short loop of their own, the processor fetches many items' bounds at once.
        bounds = np.empty((wanted.shape[1], 2), np.int64)
        for place, index in enumerate(wanted[row]):
            bounds[place, 0] = vectors.starts[row_of[index]]
            bounds[place, 1] = vectors.starts[row_of[index] + 1]
        totals = np.empty((len(bounds), _MOST_WEIGHTS), np.float32)
        for place in range(len(bounds)):
            total = zeros(_MOST_WEIGHTS)
            for cell in range(bounds[place, 0], bounds[place, 1]):
                slot = min(slots[vectors.columns[cell]], count)
                is_shared = columns[slot] == vectors.columns[cell]
                total += load(values, slot, 0, _MOST_WEIGHTS) * (vectors.values[cell, 0] * np.float32(is_shared))
            store(totals, place, 0, total)
        for channel in range(channels):
            for place in range(len(bounds)):
                products[row, place, channel] = totals[place, channel]
    return products


@compiled
def peaks(matrix: SparseArrays) -> Floats:
    """Return the highest value of each row in each channel, and at least 0, as [rows, channels]."""
    highest = np.zeros((len(matrix.starts) - 1, matrix.values.shape[1]), np.float32)
    for row in range(len(highest)):
        for cell in range(matrix.starts[row], matrix.starts[row + 1]):
            for channel in range(matrix.values.shape[1]):
                highest[row, channel] = max(highest[row, channel], matrix.values[cell, channel])
    return highest


@compiled
def countdown(lists: Int32Matrix) -> SparseTuple:
    """Return a matrix with a row for each list of columns, whose values count down to 1."""
    height, places = lists.shape
    columns = np.empty(lists.size, np.int32)
    values = np.empty((lists.size, 1), np.float32)
    for row in range(height):
        for place in range(places):
            columns[row * places + place] = lists[row, place]
            values[row * places + place, 0] = places - place
    return SparseTuple(np.arange(height + 1) * places, columns, values)


@compiled
def best(
    matrix: SparseArrays | SparseTuple,
    mix: Float32Vector,
    factors: Float64Vector,
    allowed: ByteMatrix,
    taken: Int32Matrix,
    count: int,
) -> Ints:
    """Return the columns of the `count` highest cells in each row of a sparse matrix, best first, padded with UNKNOWN.

    A cell is ranked by its numbers weighted by `mix`, times its column's entry in `factors` unless that is empty. A
    column is chosen only if its bit in `allowed` is set and the row's list in `taken` lacks it. `allowed` and the
    matrix may each have one row that stands for all.
    """
    chosen = np.full((len(taken), count), UNKNOWN, np.int32)
    for row in range(len(taken)):
        matrix_row = min(row, len(matrix.starts) - 2)
        first = matrix.starts[matrix_row]
        end = matrix.starts[matrix_row + 1]
        priorities = np.zeros(end - first, np.float32)
        for channel, weight in enumerate(mix):
            for offset in range(end - first):
                priorities[offset] += matrix.values[first + offset, channel] * weight
        put_best(chosen[row], matrix.columns[first:end], priorities, factors, open_bits(allowed, row, taken[row]))
    return chosen
