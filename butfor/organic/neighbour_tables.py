"""What an organic model knows of each item of one catalogue: its neighbours, its facts and its factors.

A new item has none of its own, and borrows those of its *twins*, the older items whose words are most like its own
(`twins.py`). It then gets only a *share* of the chance that they would have, which its own sales raise (`demand.py`).
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from butfor.arrays import Floats, Ints, mask_of
from butfor.organic.borrowing import BorrowedLinks
from butfor.organic.content import ContentVectors
from butfor.organic.demand import LiveSales, RevisedItems, TrainedDemand
from butfor.organic.item_arrays import ItemArrays, look_up_facts
from butfor.organic.organic import ITEM_FACTS, ItemTables, OrganicFacts
from butfor.organic.retrieval_loops import sum_links
from butfor.organic.sparse import SparseRows
from butfor.organic.trending import TrendingItems
from butfor.organic.twins import Twins

STAND_IN_LIKENESS = 0.3  # the least cosine at which a new item is looked up as its nearest twin

DEMAND_POWER = 0.75  # how far an item's demand counts beside its links, when neighbours are retrieved

_IN_SEASON = ITEM_FACTS.index("in_season")
_NO_FACTORS = np.zeros((1, 0), np.float32)


class NeighbourTables:
    """An organic model's neighbour tables and item facts, looked up by the item indices of one catalogue.

    Attributes:
        tables: The model's tables, with the columns of TABLES and ITEM_FACTS.
        row_of_index: Each item's row in the model, as int32, which is past the last if the model lacks the item.
        index_of_row: Each row's index in the catalogue, as int32, or UNKNOWN if the catalogue lacks the item.
        stand_in_rows: `row_of_index`, but with its nearest twin's row for each new item that has one alike enough. By
            these a new item can be looked up in any of the model's arrays.
        twins: Those of the new items, if there are any.
        revised: The items whose facts are not the model's, if there are any.
        borrowed: The links that new items have from their twins, if there are any.
        item_arrays: What is known of single items, for compiled loops to look up.
        retrieval_weights: By the model's row, what an item's links are multiplied by when neighbours are retrieved.
    """

    def __init__(
        self,
        facts: OrganicFacts,
        tables: ItemTables,
        content: ContentVectors,
        *,
        row_of_index: Ints,
        index_of_row: Ints,
    ) -> None:
        self.facts = facts
        self.tables = tables
        self.content = content
        self.row_of_index = row_of_index
        self.index_of_row = index_of_row
        self.stand_in_rows = row_of_index
        self.twins: Twins | None = None
        self.revised: RevisedItems | None = None
        self.borrowed: BorrowedLinks | None = None
        self.item_arrays = self._gather_item_arrays()
        self._trending = TrendingItems(tables.item_facts, row_of_index)
        demand = np.exp(tables.item_facts[:, _IN_SEASON])
        self._total_demand = float(demand[:-1].sum())
        self.retrieval_weights = demand**DEMAND_POWER

    @classmethod
    def in_training(cls, facts: OrganicFacts, tables: ItemTables, content: ContentVectors) -> Self:
        """Wrap tables for use in training, where an item's row in the model equals its index in the catalogue."""
        numbers = np.arange(len(tables.neighbours), dtype=np.int32)
        return cls(facts, tables, content, row_of_index=numbers, index_of_row=numbers)

    def with_new_items(self, sales: LiveSales) -> Self:
        """Return tables for serving, in which new items borrow from their twins, and live sales count.

        The result shares with these tables all that does not depend on the sales.
        """
        served = copy(self)
        if served.twins is None:
            served._find_twins(np.arange(len(self.row_of_index)))
        served._count_sales(sales)
        return served

    def over(
        self,
        content: ContentVectors,
        described: Ints,
        sales: LiveSales | None,
        *,
        row_of_index: Ints,
        index_of_row: Ints,
    ) -> Self:
        """Return tables for serving a later catalogue, in which only the `described` items are new or have changed.

        These tables must be for serving too, and `content` must go by the same counts of the terms as theirs. `sales`
        may be None if the same items sell as much as before.
        """
        served = copy(self)
        served.content = content
        served.row_of_index = row_of_index
        served.index_of_row = index_of_row
        served._trending = self._trending.over(row_of_index)
        served._find_twins(described)
        served._count_sales(self._sales if sales is None else sales)
        return served

    def _find_twins(self, described: Ints) -> None:
        """Set `twins` and `stand_in_rows`, given the items that have come or changed since they were last set."""
        rows = np.minimum(self.row_of_index[described], len(self.index_of_row))
        is_young = rows == len(self.index_of_row) if self.tables.newness is None else self.tables.newness[rows] > 0
        is_new = mask_of(described[is_young], len(self.row_of_index))
        self.stand_in_rows = self.row_of_index
        if self.twins:
            is_new[self.twins.new_items] = True
            self.twins = self.twins.over(self.content, is_new, described)
        elif is_young.any():
            self.twins = Twins.find(self.content, is_new)
        else:
            return
        is_alike = self.twins.likeness[:, 0] >= STAND_IN_LIKENESS
        self.stand_in_rows = self.row_of_index.copy()
        self.stand_in_rows[self.twins.new_items[is_alike]] = self.row_of_index[self.twins.indices[is_alike, 0]]

    def _count_sales(self, sales: LiveSales) -> None:
        """Set `revised`, `borrowed` and `item_arrays`, which depend on the twins and on the live sales."""
        self._sales: LiveSales = sales
        rows = np.minimum(self.row_of_index, len(self.index_of_row))
        twins = self.twins
        revised = RevisedItems(self.tables, rows, twins, trained=self._trained_demand, sales=sales)
        self.revised = revised if len(revised.indices) else None
        self.borrowed = None
        if twins and twins.weights.any():
            shares = revised.shares_of(twins.new_items)
            self.borrowed = BorrowedLinks(twins, shares, self.tables.neighbours, row_of_index=rows)
        self.item_arrays = self._gather_item_arrays()

    @cached_property
    def _trained_demand(self) -> TrainedDemand:
        return TrainedDemand.of(self.tables)

    def _gather_item_arrays(self) -> ItemArrays:
        factors = _NO_FACTORS if self.tables.factors is None else self.tables.factors
        arrays = ItemArrays(self.row_of_index, self.stand_in_rows, facts=self.tables.item_facts, factors=factors)
        return self.revised.added_to(arrays) if self.revised else arrays

    def with_new_twins(self, items: SparseRows) -> SparseRows:
        """Return rows of weighted items with the new items added that they are twins of, each weakened by its share."""
        if self.borrowed is None or self.revised is None:
            return items
        new_items = self.borrowed.passed_on(items)
        weakened = replace(new_items, values=new_items.values * self.revised.shares_of(new_items.columns)[:, None])
        return items.beside(weakened).summed(len(self.row_of_index))

    def item_facts(self, indices: Ints) -> Floats:
        """Return the items' facts, as [*indices.shape, ITEM_FACTS]. UNKNOWN gets those of an item with no record."""
        return look_up_facts(self.item_arrays, indices.ravel()).reshape(*indices.shape, len(ITEM_FACTS))

    def usual_chances(self, indices: Ints) -> Floats:
        """Return each item's share of the season's demand, which is its chance of coming next if nothing is known."""
        chances: Floats = np.exp(self.item_facts(indices)[..., _IN_SEASON]) / self._total_demand
        return chances

    def neighbours_of(self, items: SparseRows) -> SparseRows:
        """Return the neighbours of each row of weighted items, with the weighted sums of their links' strengths.

        The result's columns are item indices. Each cell holds one number, or channel, for each pair of a neighbour
        table and one of the items' weights, ordered by table first.
        """
        if self.borrowed is None:
            return self._trained_neighbours_of(items)
        neighbours = self._trained_neighbours_of(self.borrowed.with_twins(items))
        return self.borrowed.with_new_items(neighbours, items)

    def _trained_neighbours_of(self, items: SparseRows) -> SparseRows:
        return SparseRows.from_loop(sum_links(items, self.tables.neighbours, self.row_of_index, self.index_of_row))

    def trending(self, indices: Ints, count: int, factors: Floats | None = None) -> Ints:
        """Return the `count` items that training found most in demand among the sorted `indices`, best first.

        `factors`, if given, has a boost for every item of the catalogue, which multiplies its demand.
        """
        return self._trending.best(indices, count, factors)
