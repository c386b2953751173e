"""The trained organic model, as a model version stores it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import repeat

import numpy as np
from pydantic import BaseModel

from butfor.arrays import Floats, Ints
from butfor.organic.columns import COLUMNS_OF_0_8_0, ColumnNames
from butfor.organic.layers import Layers, padded_to_blocks, score_rows
from butfor.organic.sparse import SparseRows
from butfor.times import NEVER

# The neighbour tables, which are stored as the channels of one sparse matrix of items by items.
TABLES = (
    "person",  # how often the same person has both items
    "visit",  # how often one visit has both
    "follows",  # how often one follows the other
    "two_steps",  # how strongly those three tables link them by way of a third item
    "alike",  # how alike their words and attributes are
)

# Event types are grouped into four kinds: the goals, each of the two commonest other types, and all the rest.
KINDS = 4
GOAL = 0  # the kind of a goal event

# What is known of each item as of training. The trainer's `organic/trends.py` computes all but the last.
ITEM_FACTS = (
    "trending",
    "in_season",
    "popular",
    "tried",
    "unsold",
    "repeated",
    "returned_to",
    "new",
    "price",
    "goes_with_any",  # how strongly the table of visits links the item to an average visit
)
DEMAND_FLOOR = 0.02  # the first four facts are the logarithm of this plus a count over a typical item's


class OrganicFacts(BaseModel):
    """The part of an organic model that the manifest holds: how it reads events, and the names of its columns."""

    kinds: dict[str, int]  # the kind of each event type, by the type in lower case
    # An imported log may end long before butfor starts to keep its own. Such a pause does not count as time that has
    # passed. Its start and its length are in microseconds.
    paused_at: int = NEVER
    paused_for: int = 0
    columns: ColumnNames = COLUMNS_OF_0_8_0

    def kinds_of(self, types: Iterable[str]) -> Ints:
        """Return the number of each event type's kind, ignoring case.

        The kinds are the goals (0), each of the two commonest other types (1 and 2), and all the rest (3).
        """
        return np.fromiter(map(self.kinds.get, map(str.lower, types), repeat(KINDS - 1)), np.int8)

    def unpaused(self, times: Ints) -> Ints:
        """Return the timestamps with the log's pause taken out, by moving the earlier ones later by its length.

        The pause is the gap between the end of an imported log and the start of butfor's own.
        """
        if not self.paused_for:
            return times
        moved: Ints = times + (times <= self.paused_at) * self.paused_for
        return moved


@dataclass(frozen=True, eq=False)
class ScoringNetwork:
    """The network that maps a candidate's features to the log of the chance that the person turns to it next.

    The score is a linear function of the features, plus the output of two hidden ReLU layers. The hidden layers see
    each feature clipped to the range that it had in training.
    """

    linear: Floats  # [features]
    lowest: Floats  # [features]; this and `highest` bound what the hidden layers see
    highest: Floats
    first: Floats  # [features, units]
    first_bias: Floats
    second: Floats  # [units, units]
    second_bias: Floats
    last: Floats  # [units]
    last_bias: Floats

    @cached_property
    def layers(self) -> Layers:
        """The network in the form that compiled loops take."""
        return Layers(**{field.name: padded_to_blocks(getattr(self, field.name)) for field in fields(self)})

    def scores(self, features: Floats) -> Floats:
        """Return each candidate's log chance of coming next, [...], from its features, [..., features]."""
        return score_rows(self.layers, features.reshape(-1, len(self.linear))).reshape(features.shape[:-1])

    def aligned(self, stored_names: Sequence[str], wanted_names: Sequence[str]) -> "ScoringNetwork":
        """Return the network for another order of the named features, which gives any further ones no weight."""
        if stored_names == wanted_names:
            return self
        by_feature = np.array([self.linear, self.lowest, self.highest])
        linear, lowest, highest = _aligned(by_feature, stored_names, wanted_names)
        first = _aligned(self.first.T, stored_names, wanted_names).T
        return replace(self, linear=linear, lowest=lowest, highest=highest, first=first)


@dataclass(frozen=True, eq=False)
class ItemTables:
    """Each item's neighbours and facts as learned from the log, by the item's row in the model."""

    neighbours: SparseRows  # items by items, with a channel for each neighbour table
    item_facts: Floats  # [items + 1, facts]; the last row is for an item that is newer than the model
    # [items + 1]: how far each item is too young to be judged by its own events, from 0 to 1. Tables that never serve
    # have none, nor have those of release 0.8.0.
    newness: Floats | None = None
    # [items + 1, rank]: vectors whose inner product says how far having one item speaks for having another, judged by
    # all that their owners have. Release 0.8.0 stored none.
    factors: Floats | None = None


@dataclass(frozen=True, eq=False)
class OrganicModel:
    """A trained organic model: the tables that retrieve and describe candidates, and the network that scores them."""

    facts: OrganicFacts
    tables: ItemTables  # as stored, with the columns that `facts.columns` names
    network: ScoringNetwork

    @cached_property
    def aligned_tables(self) -> ItemTables:
        """The item tables with their columns in the order of TABLES and ITEM_FACTS, which the feature builder expects.

        A column that this version did not store is all zeros, and none of its network's features reads it. An array
        that is already in order is not copied, so the workers still share its memory-mapped file.
        """
        stored = self.facts.columns
        channels = _aligned(self.tables.neighbours.values, stored.tables, TABLES)
        item_facts = _aligned(self.tables.item_facts, stored.item_facts, ITEM_FACTS)
        return replace(self.tables, neighbours=replace(self.tables.neighbours, values=channels), item_facts=item_facts)


def _aligned(array: Floats, stored_names: Sequence[str], wanted_names: Sequence[str]) -> Floats:
    """Return a 2-D array with its named columns rearranged into the wanted order, and zeros for those it lacks."""
    if stored_names == wanted_names:
        return array
    aligned = np.zeros((len(array), len(wanted_names)), array.dtype)
    aligned[:, [wanted_names.index(name) for name in stored_names]] = array
    return aligned
