"""Sparse matrices whose cells hold several numbers, for histories, neighbour tables and the items' words.

SciPy's sparse matrices hold one number in a cell, so these have their own loops, which are in `kernels.py`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Floats, Ints, ranges, starts_of
from butfor.bitmaps import Bitmaps
from butfor.organic import kernels

ONE_CHANNEL = np.ones(1, np.float32)  # the `mix` by which to rank the cells of a matrix that has only one
NO_FACTORS = np.zeros(0)  # the `factors` of a loop that boosts no item


@dataclass(frozen=True, eq=False)
class SparseRows(kernels.SparseArrays):
    """A matrix in compressed sparse row form, in which each cell holds one number for each of several channels.

    A cell whose column is UNKNOWN counts as absent. The matrix does not know its own number of columns, so methods that
    need that take it as `width`. Lists of columns are arrays [rows, places], padded with UNKNOWN.
    """

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats, height: int) -> Self:
        """Build a matrix of `height` rows from the row, column and values of each cell, given in any order.

        `values` is [cells] for one number in each cell, or [cells, channels] for several. The cells of a row keep the
        order that they came in.
        """
        if values.ndim == 1:
            values = values[:, None]
        order = np.argsort(rows, kind="stable")
        starts = starts_of(np.bincount(rows, minlength=height))
        return cls(starts, columns[order].astype(np.int32), values[order].astype(np.float32))

    @classmethod
    def empty(cls, height: int) -> Self:
        """Build a matrix of this many rows that has no cells."""
        return cls(np.zeros(height + 1, np.int64), np.zeros(0, np.int32), np.zeros((0, 1), np.float32))

    @classmethod
    def of_lists(cls, lists: Ints) -> Self:
        """Build a matrix from ranked lists of columns, [rows, places], with values that count down to 1 along a row."""
        return cls.from_loop(kernels.countdown(lists))

    @classmethod
    def stacked(cls, blocks: Iterable["SparseRows"], most_cells: int, channels: int) -> Self:
        """Stack the rows of several matrices into one, taking a block at a time so that no second copy is in memory.

        `most_cells` is an upper bound on their total number of cells. Room that is never written costs no memory.
        `channels` is how many numbers each cell holds.
        """
        columns = np.empty(most_cells, np.int32)
        values = np.empty((most_cells, channels), np.float32)
        starts = [np.zeros(1, np.int64)]
        count = 0
        for block in blocks:
            end = count + len(block.columns)
            columns[count:end] = block.columns
            values[count:end] = block.values
            starts.append(count + block.starts[1:])
            count = end
        return cls(np.concatenate(starts), columns[:count], values[:count])

    @classmethod
    def from_loop(cls, arrays: kernels.SparseTuple) -> Self:
        """Build a matrix from arrays that a loop has made, and which so need no converting for the next loop."""
        matrix = cls(*arrays)
        vars(matrix)["converted"] = arrays
        return matrix

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> Ints:
        """The row number of each cell."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def part(self, first: int, end: int) -> Self:
        """Return the rows from `first` up to but not including `end`, as a matrix that shares this one's cells."""
        starts = self.starts[first : end + 1]
        cells = slice(starts[0], starts[-1])
        return type(self)(starts - starts[0], self.columns[cells], self.values[cells])

    def taken(self, rows: list[int] | Ints) -> Self:
        """Return a matrix of the given rows, in the given order."""
        return self.from_loop(kernels.taken_rows(self, np.asarray(rows)))

    def truncated(self, most: int) -> Self:
        """Return the matrix with only the first `most` cells of each row."""
        sizes = np.minimum(np.diff(self.starts), most)
        cells = ranges(self.starts[:-1], self.starts[:-1] + sizes)
        return type(self)(starts_of(sizes), self.columns[cells], self.values[cells])

    def beside(self, other: "SparseRows") -> Self:
        """Return a matrix in which each row has its own cells, and then those of the same row of `other`."""
        return self.from_loop(kernels.joined(self, other)) if len(other.columns) else self

    def renumbered(self, numbers: Ints) -> Self:
        """Return the matrix with each cell moved from its column c to the column `numbers[c]`."""
        return type(self)(self.starts, numbers.take(self.columns), self.values)

    def times(self, other: "SparseRows", width: int) -> Self:
        """Return the matrix product of this matrix and `other`, which has `width` columns.

        A cell's numbers are called channels. The product has one for every pair of one of `other`'s channels and one of
        this matrix's, ordered by `other`'s first. `other` counts as empty past its last row.
        """
        return self.from_loop(kernels.product(self, other, width))

    def summed(self, width: int) -> Self:
        """Return the matrix, which has `width` columns, with the cells that share a row and a column added up."""
        return self.from_loop(kernels.merged(self, width))

    def at(self, lists: Ints, width: int) -> Floats:
        """Look up each row's values in the columns that its row of `lists` names, with zeros where it has no cell.

        The matrix has `width` columns. `lists` is [rows, places], and the result is [rows, places, channels], with
        all the numbers of each cell.
        """
        return kernels.gather(self, lists, width)

    def totals(self) -> Floats:
        """Return each row's sum, separately for each of the numbers in a cell, as [rows, channels]."""
        totals = np.zeros((len(self), self.values.shape[1]), np.float32)
        has_cells = self.starts[1:] > self.starts[:-1]
        totals[has_cells] = np.add.reduceat(self.values, self.starts[:-1][has_cells])
        return totals

    def peaks(self) -> Floats:
        """Return each row's maximum, or 0 if that is higher, for each of a cell's numbers, as [rows, channels]."""
        return kernels.peaks(self)

    def best(
        self, count: int, mix: Floats, allowed: Bitmaps, taken: Ints | None = None, factors: Floats | None = None
    ) -> Ints:
        """Return the columns of each row's `count` highest cells, best first, as [rows, count] padded with UNKNOWN.

        A cell is ranked by the sum of its numbers weighted by `mix`, times its column's entry in `factors` if that is
        given. Only the columns in the row's set in `allowed` are chosen, and none that its list in `taken` names. A
        matrix of one row stands for as many as `allowed` has sets.
        """
        if taken is None:
            taken = np.zeros((max(len(self), len(allowed.bits)), 0), np.int32)
        return kernels.best(self, mix, NO_FACTORS if factors is None else factors, allowed.bits, taken, count)
