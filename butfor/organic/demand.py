"""What is believed of items' demand beyond what training saw: from items like the new ones, and from live sales.

An item's *demand* is its rate of events lately, as a multiple of a typical item's. The item fact `trending` is its
logarithm.

A new item is described to the network by the facts of its *twins*, the older items whose words are most like its own.
So the network gives the chance that one of them comes next, and the item gets a *share* of that chance. New items that
have the same twins divide it, so a feed of ten thousand alike items takes no more room in lists than one of them. An
item's own sales then raise its share, up to 1, and past that they raise its facts.

The network heeds demand only as far as the log taught it to, and knows nothing of a demand greater than any in it. So
an item that is selling also has a *least chance*, which goes by its part of the live sales.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.bitmaps import Bitmaps
from butfor.ids import UNKNOWN, Ids
from butfor.organic.item_arrays import ItemArrays
from butfor.organic.organic import DEMAND_FLOOR, ITEM_FACTS, ItemTables
from butfor.organic.sparse import ONE_CHANNEL, SparseRows
from butfor.organic.twins import Twins

MOST_SHARE_BORROWED = 0.8  # so that an item which nobody has bought yet stands behind the best seller that it is like
MOST_BORROWED = 0.1  # by all new items together, as a share of the shop's demand
QUIET_SALES = 500  # are added to the live total, so that a few sales in a quiet week are no large share of it
# An item with a record takes off once its live sales show this many times the demand that training saw. Live sales
# count fewer types of event than training does, so a smaller difference may mean nothing.
TAKE_OFF = 2.0
HIT_SHARE = 0.02  # of the live sales; such an item has taken off if they are that many times its demand of all time
IMPERSONAL = 0.25  # how much of an item's part of the live sales is anyone's least chance of turning to it next
MOST_PROMISING = 5000  # items are kept in order of demand, for retrieval
_LOOKED_AT_FIRST = 50
_LEAST_SHARE = 1e-9  # so that its logarithm is finite

_TRENDING = ITEM_FACTS.index("trending")
_POPULAR = ITEM_FACTS.index("popular")
_IS_ABOUT_DEMAND = np.isin(ITEM_FACTS, ["trending", "in_season", "popular", "tried"])
_UNSOLD = ITEM_FACTS.index("unsold")
_NEW = ITEM_FACTS.index("new")


class LiveSales(NamedTuple):
    """How many people have lately bought each of some items, or done another reward event, with no list's help."""

    indices: Ints  # in the catalogue, each once
    people: Floats  # a count in which each fades with time

    @classmethod
    def of(cls, people_by_id: Mapping[str, float], ids: Ids) -> "LiveSales":
        """Look the items up among a catalogue's `ids`, and leave out those that it lacks."""
        indices = ids.find(people_by_id)
        people = np.array(list(people_by_id.values()), np.float32)
        return cls(indices[indices != UNKNOWN], people[indices != UNKNOWN])


class TrainedDemand(NamedTuple):
    """What a model's facts say of the demand for all its items together."""

    total: float
    usually_new: float  # the mean of the fact `new`, with each item counted by its demand

    @classmethod
    def of(cls, tables: ItemTables) -> "TrainedDemand":
        """Work the figures out, which takes a pass over the model's items."""
        demand = _demand(tables.item_facts)
        return cls(demand.sum(), demand @ tables.item_facts[:, _NEW] / max(demand.sum(), DEMAND_FLOOR))


class _Revision(NamedTuple):
    """Some items with the facts that they get in place of the model's."""

    indices: Ints  # in the catalogue
    item_facts: Floats  # [items, ITEM_FACTS]
    shares: Floats  # of the chance that those facts give


class RevisedItems:
    """The items of one catalogue whose facts are not the model's: the new ones, and those that have taken off."""

    def __init__(
        self, tables: ItemTables, rows: Ints, twins: Twins | None, *, trained: TrainedDemand, sales: LiveSales
    ) -> None:
        """Revise the facts of a catalogue's items, each of which has one of `rows` in the tables' `item_facts`."""
        # Among many items some always sell well by chance, so two standard deviations are taken off each count.
        # That also leaves nothing of the few guests that one network may bring.
        parts_of_sales = np.zeros(len(rows), np.float32)
        sure_people = np.maximum(sales.people - 2 * np.sqrt(sales.people), 0)
        parts_of_sales[sales.indices] = sure_people / (sales.people.sum() + QUIET_SALES)

        revisions = []
        old_items = sales.indices
        if twins:
            live_demand = parts_of_sales[twins.new_items] * trained.total
            revisions.append(_revise_new_items(tables, rows, twins, trained=trained, live_demand=live_demand))
            old_items = old_items[~np.isin(old_items, twins.new_items)]
        live_demand = parts_of_sales[old_items] * trained.total
        revisions.append(_revise_old_items(tables, rows, old_items, trained=trained, live_demand=live_demand))

        self.indices = np.concatenate([revision.indices for revision in revisions], dtype=np.int32)
        self.item_facts = np.concatenate([revision.item_facts for revision in revisions], dtype=np.float32)
        shares = np.concatenate([revision.shares for revision in revisions], dtype=np.float32)
        # The floor that live sales put under each item's chance of coming next, or 0 where they put none.
        self._least_chances = IMPERSONAL * parts_of_sales[self.indices]
        self._nearest_twins = np.full(len(self.indices), UNKNOWN, np.int32)
        self._twin_weights = np.zeros(len(self.indices), np.float32)  # how far each item takes after its twins
        if twins:
            self._nearest_twins[: len(twins.new_items)] = twins.indices[:, 0]
            self._twin_weights[: len(twins.new_items)] = twins.weights.sum(axis=1)
        # Each of the next two ends with an entry for UNKNOWN (−1) to find.
        self._shares_then_one = np.append(shares, np.float32(1))
        self._positions = np.full(len(rows) + 1, UNKNOWN, np.int32)  # by item index
        self._positions[self.indices] = np.arange(len(self.indices))

        demand = shares * _demand(self.item_facts)
        wanted = np.flatnonzero(demand > DEMAND_FLOOR)
        best = wanted[np.argsort(-demand[wanted], kind="stable")[:MOST_PROMISING]]
        self._promising = SparseRows.of(np.zeros(len(best), int), self.indices[best], demand[best], height=1)
        self._most_promising = self._promising.truncated(_LOOKED_AT_FIRST)

    def shares_of(self, indices: Ints) -> Floats:
        """Return the factor on each item's predicted chance: at most 1 for a new item, and 1 for any other."""
        return self._shares_then_one[self._positions[indices]]

    def added_to(self, items: ItemArrays) -> ItemArrays:
        """Return a copy of a model's item arrays, in which new and fast-selling items have their revised facts."""
        return replace(
            items,
            revised_positions=self._positions,
            revised_facts=self.item_facts,
            shares=self._shares_then_one,
            least_chances=self._least_chances,
            nearest_twins=self._nearest_twins,
            twin_weights=self._twin_weights,
        )

    def most_in_demand(self, count: int, allowed: Bitmaps, factors: Floats | None) -> Ints:
        """Return a row of the `count` most wanted new or fast-selling items for each of the `allowed` sets.

        `factors`, if given, has a boost for every item of the catalogue, which multiplies its demand.
        """
        if factors is None:  # then the first few nearly always have enough
            best = self._most_promising.best(count, ONE_CHANNEL, allowed)
            if UNKNOWN not in best[:, -1].tolist():
                return best
        return self._promising.best(count, ONE_CHANNEL, allowed, factors=factors)


def _revise_new_items(
    tables: ItemTables, rows: Ints, twins: Twins, *, trained: TrainedDemand, live_demand: Floats
) -> _Revision:
    """Give the new items their twins' facts and a share, counting the demand that their own events show."""
    weights = twins.weights
    item_facts = (1 - weights.sum(axis=1, keepdims=True)) * tables.item_facts[-1]
    for twin, weight in zip(twins.indices.T, weights.T, strict=True):
        item_facts += weight[:, None] * tables.item_facts[rows[twin]]
    twins_demand = np.exp(item_facts[:, _TRENDING])

    own_rows = rows[twins.new_items]
    newness = np.ones(len(own_rows)) if tables.newness is None else tables.newness[own_rows]
    borrowed_shares = MOST_SHARE_BORROWED * _divided_among_rivals(newness, twins)
    allowance = MOST_BORROWED * trained.total
    borrowed_shares *= min(1, allowance / max(float(borrowed_shares @ _demand(item_facts)), _LEAST_SHARE))

    is_trained = own_rows < len(tables.item_facts) - 1  # an item that is newer than the model has no trained demand
    own_demand = np.maximum(live_demand, _demand(tables.item_facts[own_rows]) * is_trained, dtype=float)
    demand = np.maximum(borrowed_shares * twins_demand, own_demand)
    shares = np.clip(demand / twins_demand, _LEAST_SHARE, 1)
    return _Revision(twins.new_items, _raised(item_facts, own_demand, trained), shares)


def _divided_among_rivals(claims: Floats, twins: Twins) -> Floats:
    """Scale down the new items' shares of older items' demand, so that copies of one older item divide it."""
    lenders = twins.indices.clip(min=0)  # a gap has no weight
    claimed = np.bincount(lenders.ravel(), (claims[:, None] * twins.weights).ravel())
    rivalry = (twins.weights * claimed[lenders]).sum(axis=1)
    divided: Floats = claims / np.maximum(rivalry, 1)
    return divided


def _revise_old_items(
    tables: ItemTables, rows: Ints, indices: Ints, *, trained: TrainedDemand, live_demand: Floats
) -> _Revision:
    """Raise the facts of those of these items that have taken off since training.

    A hit that took off just before the training is returned too, as it is, so that it keeps its least chance.
    """
    item_facts = tables.item_facts[rows[indices]]
    demand = live_demand / TAKE_OFF
    has_taken_off = demand > _demand(item_facts) + DEMAND_FLOOR
    is_hit = live_demand >= HIT_SHARE * trained.total
    has_taken_off |= is_hit & (demand > np.exp(item_facts[:, _POPULAR]))
    raised = _raised(item_facts[has_taken_off], demand[has_taken_off], trained)
    return _Revision(indices[has_taken_off], raised, shares=np.ones(len(raised)))


def _demand(item_facts: Floats) -> Floats:
    """Return each item's recent rate of events, as a multiple of a typical item's, from its row of facts."""
    demand: Floats = np.maximum(np.exp(item_facts[:, _TRENDING]) - DEMAND_FLOOR, 0)
    return demand


def _raised(item_facts: Floats, demand: Floats, trained: TrainedDemand) -> Floats:
    """Return rows of facts, changed to those of an established item with this demand wherever that is more.

    The network has never met an item that is both brand new and long popular, and would overrate it.
    """
    is_more = demand > _demand(item_facts) + DEMAND_FLOOR
    at_least = np.maximum(item_facts, np.log(np.maximum(demand, 0)[:, None] + DEMAND_FLOOR))
    raised = np.where(is_more[:, None] & _IS_ABOUT_DEMAND, at_least, item_facts)
    raised[is_more, _UNSOLD] = 0
    raised[is_more, _NEW] = np.minimum(raised[is_more, _NEW], trained.usually_new)
    return raised
