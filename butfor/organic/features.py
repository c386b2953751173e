"""What the organic model makes of a batch of histories: candidates, and any item's features."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.ids import UNKNOWN
from butfor.organic.content import ContentVectors
from butfor.organic.histories import HistoryArrays
from butfor.organic.organic import ITEM_FACTS, TABLES, ItemTables, OrganicFacts
from butfor.organic.recency import DECAYS, OWN, PERSON, RecencyWeights
from butfor.organic.sparse import SparseRows

OWN_CANDIDATES, NEIGHBOUR_CANDIDATES = 60, 120
PROPOSED = 30  # by the trends, and by the index; more for a long list

_SPREAD = [f"{table}/{decay}" for table, decay in product(TABLES, DECAYS)]
# What the network knows of a candidate. A change here, or in the names that these are made of, is a new model format.
FEATURES = (
    *_SPREAD,
    *(f"{name}/share" for name in _SPREAD),
    *(f"own/{name}" for name in OWN),
    *(f"alike/{decay}/exact" for decay in DECAYS),
    *(f"item/{name}" for name in ITEM_FACTS),
    *(f"history/{name}" for name in (*PERSON, *ITEM_FACTS)),  # the latter are means over the person's latest items
)
_OWN_MIX = np.isin(OWN, ["last_step", "recent_visits", "120_days"]).astype(np.float32)
_LEADERS = 5000  # of a large catalogue, among which nearly any set's trending items are found
_EVEN = np.ones(len(_SPREAD), np.float32)


@dataclass(frozen=True, eq=False)
class NeighbourTables:
    """A model's tables, set beside one catalogue's items."""

    facts: OrganicFacts
    tables: ItemTables
    content: ContentVectors
    row_of_index: Ints  # int32; past the last row for an item that the model lacks
    index_of_row: Ints  # int32; UNKNOWN for one that the catalogue lacks

    @classmethod
    def in_training(cls, facts: OrganicFacts, tables: ItemTables, content: ContentVectors) -> Self:
        """Where an item's row is its index."""
        numbers = np.arange(len(tables.neighbours), dtype=np.int32)
        return cls(facts, tables, content, numbers, numbers)

    def neighbours_of(self, items: SparseRows) -> SparseRows:
        """For rows of weighted items, their neighbours. The channels are by table, then by weight."""
        rows = items.renumbered(self.row_of_index).times(self.tables.neighbours, len(self.index_of_row))
        return rows.renumbered(self.index_of_row)

    def trending(self, indices: Ints, count: int, factors: Floats | None = None) -> Ints:
        """The `count` most in demand of these items, which are in order, times any factor that each has; best first."""
        if len(indices) > 10 * _LEADERS:
            leaders, floor = self._leaders
            among = leaders[indices.take(indices.searchsorted(leaders.astype(indices.dtype)), mode="clip") == leaders]
            best, demand = self._best(among, count, factors)
            if len(best) == count and demand[-1] >= floor + (0 if factors is None else np.log(factors.max())):
                return best
        return self._best(indices, count, factors)[0]

    @cached_property
    def _leaders(self) -> tuple[Ints, float]:
        """The items most in demand, in order of index, and the demand that no other is above."""
        best, demand = self._best(np.arange(len(self.row_of_index), dtype=np.int32), _LEADERS, None)
        return np.sort(best), demand[-1]

    def _best(self, indices: Ints, count: int, factors: Floats | None) -> tuple[Ints, Floats]:
        demand = self.tables.item_facts[self.row_of_index[indices].clip(max=len(self.index_of_row)), 0]  # a logarithm
        if factors is not None:
            demand = demand + np.log(factors[indices])
        best = (-demand).argpartition(count)[:count] if len(demand) > count else np.arange(len(demand))
        best = best[(-demand[best]).argsort(kind="stable")]
        return indices[best], demand[best]


class FeatureBuilder:
    """An item's features depend on the history alone, never on which other items are candidates."""

    def __init__(self, shelf: NeighbourTables, histories: HistoryArrays) -> None:
        self._shelf, self._size = shelf, len(shelf.row_of_index)
        recency = RecencyWeights(histories, shelf.facts)
        self.latest = recency.latest()
        self._person = np.hstack([recency.person(), self._mean_facts()])
        self._own = recency.whole().summed(self._size)
        self._neighbours = shelf.neighbours_of(self.latest)

    def of(self, rows: list[int]) -> Self:
        """For some of its histories."""
        some = copy(self)
        some.latest, some._person = self.latest.taken(rows), self._person[rows]
        some._own, some._neighbours = self._own.taken(rows), self._neighbours.taken(rows)
        return some

    def candidates(self, allowed: Bools, excluded: Ints, *proposals: Ints, factors: Floats | None = None) -> Ints:
        """[histories, places]: each person's own items, their neighbours and any `proposals`, each once. All are
        `allowed`, and none is among the person's `excluded`. `factors` favour some items. The lists have UNKNOWN in
        their gaps."""
        taken = excluded
        for source, mix, count in (
            (self._own, _OWN_MIX, min(OWN_CANDIDATES, np.diff(self._own.starts).max())),
            (self._neighbours, _EVEN, NEIGHBOUR_CANDIDATES if len(self._neighbours.columns) else 0),
            *self._alike_to_new_items(),
            *((SparseRows.of_lists(each), _EVEN[:1], each.shape[1]) for each in proposals),
        ):
            if count:
                taken = np.concatenate([taken, source.best(count, mix, allowed, taken, factors)], axis=1)
        return taken[:, excluded.shape[1] :]

    def further_neighbours(self, count: int, allowed: Bools, taken: Ints) -> Ints:
        """[histories, count]: the next best after those that are `taken`."""
        return self._neighbours.best(count, _EVEN, allowed, taken)

    def strongest_links(self, items: Ints, tables: Sequence[str]) -> tuple[Ints, Bools]:
        """For a batch of one: the item of the history that leads most to each of these by these tables, and whether
        any does."""
        events = SparseRows(
            np.arange(len(self.latest.columns) + 1), self.latest.columns, self.latest.values.sum(1, keepdims=True)
        )
        wanted = np.tile(items, (len(events), 1))
        strengths = self._shelf.neighbours_of(events).at(wanted, self._size) @ np.isin(TABLES, tables)
        return self.latest.columns[strengths.argmax(axis=0)], strengths.max(axis=0) > 0

    def features(self, candidates: Ints) -> Floats:
        """[histories, places, FEATURES]"""
        shelf = self._shelf
        rows, listed = np.full(candidates.shape, len(shelf.index_of_row)), candidates != UNKNOWN
        rows[listed] = shelf.row_of_index[candidates[listed]]
        spread = self._neighbours.at(candidates, self._size)
        parts = [
            np.sqrt(spread),
            spread / (self._neighbours.peaks()[:, None] + 1e-9),
            np.log1p(self._own.at(candidates, self._size)),
            shelf.content.likeness(self.latest, candidates),
            shelf.tables.item_facts.take(rows, axis=0, mode="clip"),
            np.broadcast_to(self._person[:, None], (*rows.shape, self._person.shape[1])),
        ]
        return np.concatenate(parts, axis=2)

    def _mean_facts(self) -> Floats:
        latest, facts = self.latest, self._shelf.tables.item_facts
        weighted = facts.take(self._shelf.row_of_index[latest.columns], axis=0, mode="clip") * latest.values[:, -1:]
        return SparseRows(latest.starts, latest.columns, weighted).totals()

    def _alike_to_new_items(self) -> list[tuple[SparseRows, Floats, int]]:
        """An item that is newer than the model has no neighbours yet, and so its words have to find them."""
        is_new = self._shelf.row_of_index[self.latest.columns] >= len(self._shelf.index_of_row)
        if not is_new.any():
            return []
        new_items = replace(self.latest, columns=np.where(is_new, self.latest.columns, np.int32(UNKNOWN)))
        return [(self._shelf.content.alike(new_items), _EVEN[: len(DECAYS)], PROPOSED)]
