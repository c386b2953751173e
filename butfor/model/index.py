"""Finding the items of largest inner product.

A small catalogue has a flat index, which is exact. On trained vectors an approximate index alone
misses much, since a few items are near the top for nearly everyone. So a large catalogue has its
most promising eligible items, the exact tier, scored exactly. Where that is not enough, an IVF index
proposes among the rest, and the proposals are scored exactly too.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor.arrays import Bools, Floats, Ints, along, marked, top
from butfor.model.faiss_library import faiss, nearest
from butfor.model.manifest import IndexFacts, SearchEffort

EXACT_UP_TO = 12_000  # eligible items, below which an index saves nothing
EXTRA_PROPOSALS = 10  # beyond k, to make up for the index's 8-bit rounding
LEADERS = 200  # of the eligible items, whose promise tells how hard a search will be
REACHES = (12, 36, 110)  # the lengths of list that a search can be set up for
TIER_GROWTH = 0.75  # on trained vectors, the exact tier that a list needs grows as this power of its length


@dataclass(frozen=True, eq=False)
class Index:
    """A FAISS index over one scorer's items, with what it takes to search it well."""

    facts: IndexFacts
    faiss: Any  # or its bytes, in a process that is kept apart from FAISS
    promise: Ints | None = None  # every row, the likeliest to be in someone's top ten first
    whitening: Floats | None = None  # takes a query to the space that the IVF index is in


class Search:
    """Searches some of an index's rows, and further vectors that the index does not hold.
    Results number the further vectors from len(items) up."""

    def __init__(
        self, index: Index, items: Floats, rows: Ints, further: Floats, reach: int = REACHES[0], whole: int = 0
    ) -> None:
        """`whole` is for rows that are one of several parts to be searched for each list, and says of how many."""
        self.index, self.items, self.size = index, items, len(rows) + len(further)
        self._reach = reach
        self._params: Any = None
        self.indexed = 0
        if not isinstance(index.faiss, np.ndarray):
            rows = self._to_score_exactly(rows, whole)
        self.exact_rows = np.concatenate([rows, np.arange(len(further)) + len(items)])
        self.exact = np.concatenate([items[rows], further], dtype=np.float32)

    def _to_score_exactly(self, rows: Ints, whole: int) -> Ints:
        index, total = self.index, self.index.faiss.ntotal
        if len(rows) == total and index.promise is None:
            self.indexed, rows = total, rows[:0]
        elif len(rows) > EXACT_UP_TO:
            rows = self._leave_to_index(rows, total)
        elif whole > EXACT_UP_TO and index.promise is not None:
            rows = self._tier_alone(rows, index.promise)
        return rows

    def _leave_to_index(self, rows: Ints, total: int) -> Ints:
        """Returns the rows that are still to be scored exactly."""
        allowed = marked(rows, total)
        self._passing = len(rows) / total
        promise, tier = self.index.promise, rows[:0]
        if promise is not None:
            self._effort = self._effort_for(_first_places(promise, allowed, LEADERS + 1), len(rows))
            tier = promise[_first_places(promise, allowed, self._tier_size(self._effort))]
            allowed[tier] = False
        self.indexed = len(rows) - len(tier)
        self._bitmap = np.packbits(allowed, bitorder="little")  # FAISS keeps only a pointer
        self._selector = faiss().IDSelectorBitmap(self._bitmap)
        kind = faiss().SearchParameters if promise is None else faiss().SearchParametersIVF
        self._params = kind(sel=self._selector)
        return tier

    def _tier_alone(self, rows: Ints, promise: Ints) -> Ints:
        """Of few rows, the most promising; but all, if a set like theirs would take the index too."""
        allowed = marked(rows, len(promise))
        if (
            len(rows) <= LEADERS
            or (effort := self._effort_for(_first_places(promise, allowed, LEADERS + 1), len(rows))).nprobe
        ):
            return rows
        # A list from a tenth of the items goes as deep as one ten times as long, and has a tenth of that one's tier.
        size = self._tier_size(effort) * (len(rows) / len(promise)) ** (1 - TIER_GROWTH)
        return promise[_first_places(promise, allowed, max(round(size), LEADERS * self._reach // REACHES[0]))]

    def _tier_size(self, effort: SearchEffort) -> int:
        return round(effort.exact * math.pow(self._reach / REACHES[0], TIER_GROWTH))

    def _effort_for(self, places: Ints, size: int) -> SearchEffort:
        """A filter that shuns the most promising items leaves ones that are harder to tell apart. It shows in
        how much further down the order its first items stand than those of a random filter would."""
        skipped = places[LEADERS] - LEADERS * self.index.faiss.ntotal / size
        efforts = self.index.facts.efforts
        return next((effort for effort in efforts if skipped <= effort.skipped), efforts[-1])

    def best(self, queries: Floats, k: int) -> Ints:
        """For each query, exactly min(k, size) distinct results, best first."""
        k = min(k, self.size)
        queries = np.ascontiguousarray(queries, np.float32)
        found = []
        if len(self.exact):
            scores, places = nearest(queries, self.exact, min(k, len(self.exact)))
            found.append((scores, self.exact_rows[places]))
        if self.indexed and self.index.whitening is None:
            found.append(self.index.faiss.search(queries, min(k, self.indexed), params=self._params))
        elif self.indexed and (nprobe := self._nprobe(k)):
            found.append(self._proposals(queries, k, nprobe))
        if len(found) < 2:
            return found[0][1] if found else np.zeros((len(queries), 0), np.int64)
        scores, rows = (np.concatenate(part, axis=1) for part in zip(*found, strict=True))
        return along(rows, top(scores, k))

    def _nprobe(self, k: int) -> int:
        """The effort's own figure is for the top ten with no filter, and is 0 if the exact tier alone found
        those. A longer list, or a filter, reaches deeper."""
        lists: int = self.index.faiss.nlist
        if k > len(self.exact):  # only opening every list is sure to find enough
            return lists
        if nprobe := self._effort.nprobe:
            return min(math.ceil(nprobe * max(k / 10, 1) / self._passing), lists)
        return int(max(k / self._reach, 1) / self._passing / 2)

    def _proposals(self, queries: Floats, k: int, nprobe: int) -> tuple[Floats, Ints]:
        self._params.nprobe = nprobe
        proposals = k + EXTRA_PROPOSALS + nprobe // 2  # a deep search is among items that are much alike
        _, rows = self.index.faiss.search(queries @ self.index.whitening, proposals, params=self._params)
        scores = np.vecdot(self.items.take(rows, axis=0, mode="clip"), queries[:, None])
        scores[rows < 0] = -np.inf  # padding
        return scores, rows


def _first_places(promise: Ints, allowed: Bools, count: int) -> Ints:
    """Where the first so many allowed rows stand in this order, which is read little further than that."""
    reach = 2 * count
    while len(places := np.flatnonzero(allowed[promise[:reach]])) < count and reach < len(promise):
        reach *= 4
    return places[:count]
