"""Sparse matrices whose cells hold several numbers. Histories, neighbour tables and items' words are all such."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self, cast

import numpy as np

from butfor.arrays import Bools, Floats, Ints


@cache
def kernels() -> Any:
    """Imported on first use, so that a process with no model that follows histories never loads Numba."""
    from butfor.organic import kernels

    return kernels


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed rows. A column of UNKNOWN is no cell. Lists of columns are [rows, places], padded with UNKNOWN."""

    starts: Ints  # int64; row r has the cells from starts[r] up to starts[r + 1]
    columns: Ints  # int32
    values: Floats  # float32 [cells, channels]

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats, height: int) -> Self:
        """From cells in any order, with a number or a row of numbers each."""
        order, values = np.argsort(rows, kind="stable"), values[:, None] if values.ndim == 1 else values
        starts = starts_of(np.bincount(rows, minlength=height))
        return cls(starts, columns[order].astype(np.int32), values[order].astype(np.float32))

    @classmethod
    def of_lists(cls, lists: Ints) -> Self:
        """With values that fall along each list."""
        height, places = lists.shape
        falling = np.tile(np.arange(places, 0, -1, dtype=np.float32), height)[:, None]
        return cls(np.arange(height + 1) * places, lists.astype(np.int32).ravel(), falling)

    @classmethod
    def stacked(cls, blocks: Iterable["SparseRows"], most_cells: int, channels: int) -> Self:
        """The rows of all of them, with no second copy in memory. Room that is never written costs nothing."""
        columns, values = np.empty(most_cells, np.int32), np.empty((most_cells, channels), np.float32)
        starts, count = [np.zeros(1, np.int64)], 0
        for block in blocks:
            end = count + len(block.columns)
            columns[count:end], values[count:end] = block.columns, block.values
            starts.append(count + block.starts[1:])
            count = end
        return cls(np.concatenate(starts), columns[:count], values[:count])

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def rows(self) -> Ints:
        """Each cell's row."""
        return np.repeat(np.arange(len(self)), np.diff(self.starts))

    def part(self, first: int, end: int) -> Self:
        """These rows."""
        starts = self.starts[first : end + 1]
        return type(self)(starts - starts[0], self.columns[starts[0] : starts[-1]], self.values[starts[0] : starts[-1]])

    def taken(self, rows: list[int]) -> Self:
        """These rows, in this order."""
        firsts, ends = self.starts[:-1][rows], self.starts[1:][rows]
        cells = ranges(firsts, ends)
        return type(self)(starts_of(ends - firsts), self.columns.take(cells), self.values.take(cells, axis=0))

    def transposed(self, width: int) -> Self:
        """Rows and columns swapped."""
        return self.of(self.columns, self.rows, self.values, width)

    def renumbered(self, numbers: Ints) -> Self:
        """With each column c as numbers[c]."""
        return type(self)(self.starts, numbers.take(self.columns), self.values)

    def times(self, other: "SparseRows", width: int) -> Self:
        """The matrix product, for every pair of the other's channel and ours, in that order. The other has `width`
        columns, and counts as empty past its last row."""
        ours, theirs = (self.starts, self.columns, self.values), (other.starts, other.columns, other.values)
        return type(self)(*kernels().product(*ours, *theirs, width))

    def summed(self, width: int) -> Self:
        """With the cells of a row that share a column added up."""
        return self.times(_identity(width), width)

    def at(self, lists: Ints, width: int) -> Floats:
        """[rows, places, channels]: the values in these columns of each row, or zeros."""
        return cast(Floats, kernels().gather(self.starts, self.columns, self.values, _packed(lists), width))

    def dots(self, other: "SparseRows", lists: Ints, width: int) -> Floats:
        """[rows, places, channels]: each row's inner products with these rows of another, which has one channel."""
        ours, theirs = (self.starts, self.columns, self.values), (other.starts, other.columns, other.values)
        return cast(Floats, kernels().dots(*ours, *theirs, _packed(lists), width))

    def totals(self) -> Floats:
        """[rows, channels]: the sums of the values."""
        totals, filled = np.zeros((len(self), self.values.shape[1]), np.float32), self.starts[1:] > self.starts[:-1]
        totals[filled] = np.add.reduceat(self.values, self.starts[:-1][filled])
        return totals

    def peaks(self) -> Floats:
        """[rows, channels]: the highest values, or zeros."""
        return cast(Floats, kernels().peaks(self.starts, self.values))

    def best(
        self, count: int, mix: Floats, allowed: Bools, taken: Ints | None = None, factors: Floats | None = None
    ) -> Ints:
        """[rows, count]: the allowed columns that are highest by this mix of channels, times any factor that each
        has; best first, less those that the row has `taken`."""
        taken = np.zeros((len(self), 0), np.int32) if taken is None else _packed(taken)
        priorities = self.values @ mix.astype(np.float32)
        if factors is not None:
            priorities *= factors.take(self.columns)
        return cast(Ints, kernels().best(self.starts, self.columns, priorities, allowed, taken, count))


def starts_of(sizes: Ints | Bools | list[int]) -> Ints:
    """Where each of some runs starts when they are laid end to end, and where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def ranges(firsts: Ints, ends: Ints) -> Ints:
    """All the numbers of these ranges, end to end."""
    starts = starts_of(ends - firsts)
    return cast(Ints, np.repeat(firsts - starts[:-1], ends - firsts) + np.arange(starts[-1]))


@lru_cache(maxsize=2)
def _identity(size: int) -> SparseRows:
    return SparseRows(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones((size, 1), np.float32))


def _packed(lists: Ints) -> Ints:
    return np.ascontiguousarray(lists, np.int32)
