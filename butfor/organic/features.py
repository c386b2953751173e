"""The organic model's candidates and features for a batch of histories."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats, Ints, side_by_side
from butfor.bitmaps import Bitmaps
from butfor.ids import UNKNOWN
from butfor.organic import feature_loops
from butfor.organic.columns import ColumnNames
from butfor.organic.histories import HistoryArrays
from butfor.organic.neighbour_tables import NeighbourTables
from butfor.organic.organic import ITEM_FACTS, TABLES
from butfor.organic.recency import DECAYS, OWN, PERSON, RecencyWeights
from butfor.organic.retrieval_loops import pick_candidates
from butfor.organic.sparse import NO_FACTORS, SparseRows

# How many candidates each source gives for one history.
OWN_CANDIDATES = 60  # the items of the history itself
NEIGHBOUR_CANDIDATES = 120
PROPOSAL_COUNT = 30  # the trending items, and the vector index; each gives more for a long list
RISING_CANDIDATES = 10  # the most in demand of the items that are new or have taken off since training

_LINK_FEATURES = [f"{table}/{decay}" for table, decay in product(TABLES, DECAYS)]

# Every feature that this butfor can compute for a candidate, in the order in which `feature_loops.py` does. A
# version's network takes those that its manifest names, so one can be added anywhere. See `columns.py`.
FEATURES = (
    *_LINK_FEATURES,  # how strongly a neighbour table links the history to the candidate
    *(f"{name}/share" for name in _LINK_FEATURES),  # the same, as a share of the history's strongest link
    *(f"own/{name}" for name in OWN),  # how much of the history is the candidate itself
    *(f"alike/{decay}/exact" for decay in DECAYS),  # the candidate's content similarity to the history
    *(f"affinity/{name}" for name in feature_loops.AFFINITY_WEIGHTS),  # how well its factors suit the history's
    *(f"item/{name}" for name in ITEM_FACTS),
    *(f"history/{name}" for name in PERSON),
    *(f"history/{name}" for name in ITEM_FACTS),  # the mean over the person's latest items
)

# The columns that this butfor knows, and with which it trains a new version.
CURRENT_COLUMNS = ColumnNames(features=FEATURES, item_facts=ITEM_FACTS, tables=TABLES)

_EQUAL_MIX = np.ones(len(_LINK_FEATURES), np.float32)
_IN_A_VISIT = PERSON.index("in_a_visit")


class FeatureBuilder:
    """A batch of histories, prepared so that it can retrieve candidates and compute any item's features.

    An item's features depend on the history alone, never on which other items are candidates.
    """

    def __init__(self, tables: NeighbourTables, histories: HistoryArrays) -> None:
        self.tables = tables
        self._item_count = len(tables.row_of_index)
        recency = RecencyWeights.of(histories, tables.facts)
        own = recency.all_items.summed(self._item_count)
        self.prepared = feature_loops.PreparedHistories(
            recency.person_features,
            latest=recency.latest_items,
            own=own,
            owned_twins=tables.borrowed.passed_on(own) if tables.borrowed else SparseRows.empty(len(histories)),
            links=tables.neighbours_of(recency.latest_items.summed(self._item_count)),
        )

    @property
    def latest(self) -> SparseRows:
        """Each history's latest items, weighted by each of DECAYS."""
        return self.prepared.latest

    @property
    def in_a_visit(self) -> Bools:
        """For each history, whether its last visit is still under way."""
        under_way: Bools = self.prepared.person_features[:, _IN_A_VISIT] > 0
        return under_way

    def take(self, rows: list[int]) -> Self:
        """Return a builder for the histories at these positions in the batch, without preparing them again."""
        subset = copy(self)
        subset.prepared = self.prepared.taken(rows)
        return subset

    def candidates(self, allowed: Bitmaps, excluded: Ints, *proposals: Ints, factors: Floats | None = None) -> Ints:
        """Retrieve each history's candidates: its own items, their neighbours and the `proposals`, with no repeats.

        `allowed` has the items that may be each history's candidates, and `factors` has a boost for each item.
        `excluded` and each of the `proposals` have a row of item indices for each history. The result is
        [histories, places] of item indices, with UNKNOWN in the gaps.
        """
        tables = self.tables
        if tables.revised:
            rising = tables.revised.most_in_demand(RISING_CANDIDATES, allowed, factors)
            proposals = *proposals, rising.repeat(len(excluded) // len(rising), axis=0)
        candidates = pick_candidates(
            self.prepared.own,
            OWN_CANDIDATES,
            self.prepared.links,
            NEIGHBOUR_CANDIDATES,
            side_by_side(excluded[:, :0], *proposals),
            tables.item_arrays,
            tables.retrieval_weights,
            NO_FACTORS if factors is None else factors,
            allowed.bits,
            excluded,
        )
        if alike := self._alike_to_new_items():
            taken = side_by_side(excluded, candidates)
            mix = _EQUAL_MIX[: len(DECAYS)]
            return side_by_side(candidates, alike.best(PROPOSAL_COUNT, mix, allowed, taken=taken, factors=factors))
        return candidates

    def further_neighbours(self, count: int, allowed: Bitmaps, taken: Ints) -> Ints:
        """Return each history's best `count` neighbours that are `allowed` and not in its row of `taken`.

        The result is [histories, count] of item indices, padded with UNKNOWN.
        """
        return self.prepared.links.best(count, _EQUAL_MIX, allowed, taken=taken)

    def strongest_links(self, items: Ints, tables: Sequence[str]) -> tuple[Ints, Bools]:
        """Find, for each given item, the history's item that the named neighbour tables link to it most strongly.

        The batch must be of one history. Return the index of that history item for each given item, and whether there
        is any link at all.
        """
        latest = self.latest
        one_row_per_event = SparseRows(
            starts=np.arange(len(latest.columns) + 1),
            columns=latest.columns,
            values=latest.values.sum(1, keepdims=True),
        )
        wanted = np.tile(items, (len(one_row_per_event), 1))
        by_table = self.tables.neighbours_of(one_row_per_event).at(wanted, self._item_count)
        strengths = by_table @ np.isin(TABLES, tables)  # [events, items]
        return latest.columns[strengths.argmax(axis=0)], strengths.max(axis=0) > 0

    def features(self, candidates: Ints) -> Floats:
        """Compute every one of FEATURES for candidates.

        `candidates` is [histories, places] of item indices, and the result is [histories, places, FEATURES]. UNKNOWN
        gets the features of an item of which nothing is known.
        """
        return feature_loops.describe(candidates, self.prepared, self.tables.item_arrays, self.likeness(candidates))

    def likeness(self, candidates: Ints) -> Floats:
        """Return how alike each candidate's content is to its history's, as [histories, places, DECAYS]."""
        return self.tables.content.likeness(self.latest, candidates)

    def shares(self, candidates: Ints) -> Floats:
        """Return the share that each candidate gets of the chances that its features give, as [histories, places].

        It is under 1 only for a new item that the history does not have, since its features are those of older items.
        """
        return feature_loops.shares(candidates, self.tables.item_arrays, self.prepared.own)

    def _alike_to_new_items(self) -> SparseRows | None:
        """Return the items whose content is like that of the histories' new items, or None if there are no new ones.

        An item that is newer than the model has no neighbours of its own yet, so its words have to find them.
        """
        tables = self.tables
        is_new = tables.row_of_index.take(self.latest.columns) >= len(tables.index_of_row)
        if not np.count_nonzero(is_new):
            return None
        new_items = replace(self.latest, columns=np.where(is_new, self.latest.columns, np.int32(UNKNOWN)))
        return tables.content.alike(new_items)
