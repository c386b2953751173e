"""Searching for the items whose vectors have the largest inner products with a user's.

A small catalogue has a flat index, which is exact. A large one has an approximate IVF index, but on trained vectors
that alone misses much, since a few items are near the top for nearly everyone. So the most promising eligible items,
the *exact tier*, are always scored exactly. Where that is not enough, the IVF index proposes items among the rest, and
its proposals are scored exactly too.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor.arrays import Bools, Floats, Ints, mask_of, take_along_rows, top
from butfor.model.faiss_library import faiss, nearest
from butfor.model.manifest import IndexFacts, SearchEffort

EXACT_UP_TO = 12_000  # eligible items, up to which an index saves nothing
EXTRA_PROPOSALS = 10  # beyond k, to make up for the index's 8-bit rounding
LEADERS = 200  # how many of the most promising eligible items are looked at to tell how hard a search will be
REACHES = (12, 36, 110)  # the lengths of list that a search can be set up for
TIER_GROWTH = 0.75  # on trained vectors, the exact tier that a list needs grows as this power of the list's length
TUNED_LENGTH = 10  # the length of list for which the trainer chose each effort


@dataclass(frozen=True, eq=False)
class VectorIndex:
    """A FAISS index over the item vectors of one prediction, with the data needed to search it well."""

    facts: IndexFacts
    faiss: Any  # FAISS's own object, or its bytes in a process that must not load FAISS
    # An IVF index has the next two, and a flat one neither.
    promise: Ints | None = None  # every item's row, starting with the likeliest to be in someone's top ten
    whitening: Floats | None = None  # the matrix that takes a query into the space that the IVF index is in


class SubsetSearch:
    """A prepared search among some rows of an index, and among further vectors that the index does not hold.

    The rows are divided into those that are scored exactly, and those that are left to the FAISS index.
    """

    def __init__(
        self, index: VectorIndex, items: Floats, rows: Ints, further: Floats, reach: int = REACHES[0], whole: int = 0
    ) -> None:
        """Prepare to search `rows` of the item vectors `items`, and the `further` vectors, for lists of `reach` items.

        `whole` is for rows that are one of several parts which are all searched for each list, as under boosts. It is
        the number of items in all the parts together.
        """
        self.index = index
        self.items = items
        self.size = len(rows) + len(further)
        self.indexed = 0  # how many rows are left to the FAISS index
        self._reach = reach
        self._parameters: Any = None
        if not isinstance(index.faiss, np.ndarray):
            rows = self._divide_rows(rows, whole)
        self.exact_rows = np.concatenate([rows, np.arange(len(further)) + len(items)])
        self.exact = np.concatenate([items[rows], further], dtype=np.float32)

    def best(self, queries: Floats, k: int) -> Ints:
        """Return the rows of the items with the largest inner products for each query vector, best first.

        The result is [queries, min(k, size)], with no repeats or gaps. The `further` vectors, which the index does
        not hold, are numbered from `len(items)` up.
        """
        k = min(k, self.size)
        queries = np.ascontiguousarray(queries, np.float32)
        results = []  # the scores and the rows from each way of searching
        if len(self.exact):
            scores, positions = nearest(queries, self.exact, min(k, len(self.exact)))
            results.append((scores, self.exact_rows[positions]))
        if self.indexed and self.index.whitening is None:
            results.append(self.index.faiss.search(queries, min(k, self.indexed), params=self._parameters))
        elif self.indexed:
            nprobe = self._lists_to_open(k)
            if nprobe:
                results.append(self._proposals(queries, k, nprobe))

        if not results:
            return np.zeros((len(queries), 0), np.int64)
        if len(results) == 1:
            return results[0][1]
        all_scores = np.concatenate([scores for scores, _ in results], axis=1)
        all_rows = np.concatenate([rows for _, rows in results], axis=1)
        return take_along_rows(all_rows, top(all_scores, k))

    def _divide_rows(self, rows: Ints, whole: int) -> Ints:
        """Decide which rows are left to the FAISS index, and return those that are to be scored exactly."""
        index = self.index
        total = index.faiss.ntotal
        if len(rows) == total and index.promise is None:  # a flat index, with no filter
            self.indexed = total
            return rows[:0]
        if len(rows) > EXACT_UP_TO:
            return self._leave_to_index(rows, total)
        if whole > EXACT_UP_TO and index.promise is not None:
            return self._tier_alone(rows, index.promise)
        return rows

    def _leave_to_index(self, rows: Ints, total: int) -> Ints:
        """Set the FAISS index up to search the rows outside the exact tier, and return that tier's rows."""
        allowed = mask_of(rows, total)
        self._eligible_share = len(rows) / total
        promise = self.index.promise
        tier = rows[:0]
        if promise is not None:
            self._effort = self._effort_for(promise, allowed, len(rows))
            tier = promise[_first_positions(promise, allowed, self._tier_size(self._effort))]
            allowed[tier] = False
        self.indexed = len(rows) - len(tier)
        # FAISS holds only pointers to the bitmap and the selector, so they must stay alive here.
        self._bitmap = np.packbits(allowed, bitorder="little")
        self._selector = faiss().IDSelectorBitmap(self._bitmap)
        parameters_type = faiss().SearchParameters if promise is None else faiss().SearchParametersIVF
        self._parameters = parameters_type(sel=self._selector)
        return tier

    def _tier_alone(self, rows: Ints, promise: Ints) -> Ints:
        """Return the most promising rows of a small part, or all if a large set like it would need the index."""
        if len(rows) <= LEADERS:
            return rows
        allowed = mask_of(rows, len(promise))
        effort = self._effort_for(promise, allowed, len(rows))
        if effort.nprobe:
            return rows
        # A list from a tenth of the items goes as deep as one ten times as long, and has a tenth of that one's tier.
        size = self._tier_size(effort) * (len(rows) / len(promise)) ** (1 - TIER_GROWTH)
        smallest_size = LEADERS * self._reach // REACHES[0]
        return promise[_first_positions(promise, allowed, max(round(size), smallest_size))]

    def _tier_size(self, effort: SearchEffort) -> int:
        """Return how many items the exact tier needs at this search's length of list."""
        return round(effort.exact * math.pow(self._reach / REACHES[0], TIER_GROWTH))

    def _effort_for(self, promise: Ints, allowed: Bools, allowed_count: int) -> SearchEffort:
        """Choose the effort that a search among the allowed rows needs.

        A filter that shuns the most promising items leaves ones that are harder to tell apart. That shows in how much
        further down the order of promise its first items stand than those of a random filter would.
        """
        position = _first_positions(promise, allowed, LEADERS + 1)[LEADERS]
        skipped = position - LEADERS * self.index.faiss.ntotal / allowed_count
        efforts = self.index.facts.efforts
        return next((effort for effort in efforts if skipped <= effort.skipped), efforts[-1])

    def _lists_to_open(self, k: int) -> int:
        """Return how many of the IVF index's lists to open for k results: FAISS's `nprobe`, or 0 for none.

        The effort's own figure is for the top ten with no filter, and is 0 if the exact tier alone found those. A
        longer list, or a filter, reaches deeper.
        """
        list_count: int = self.index.faiss.nlist
        if k > len(self.exact):  # only opening every list is sure to find enough
            return list_count
        if nprobe := self._effort.nprobe:
            return min(math.ceil(nprobe * max(k / TUNED_LENGTH, 1) / self._eligible_share), list_count)
        return int(max(k / self._reach, 1) / self._eligible_share / 2)

    def _proposals(self, queries: Floats, k: int, nprobe: int) -> tuple[Floats, Ints]:
        """Fetch somewhat more than k proposals from the IVF index, and return their exact scores and their rows."""
        self._parameters.nprobe = nprobe
        count = k + EXTRA_PROPOSALS + nprobe // 2  # a deep search is among items that are much alike
        _, rows = self.index.faiss.search(queries @ self.index.whitening, count, params=self._parameters)
        scores = np.vecdot(self.items.take(rows, axis=0, mode="clip"), queries[:, None])
        scores[rows < 0] = -np.inf  # FAISS's padding
        return scores, rows


def _first_positions(promise: Ints, allowed: Bools, count: int) -> Ints:
    """Return the positions in `promise` of its first `count` allowed rows, reading little more of it than needed."""
    length = 2 * count
    while True:
        positions = np.flatnonzero(allowed[promise[:length]])
        if len(positions) >= count or length >= len(promise):
            return positions[:count]
        length *= 4
