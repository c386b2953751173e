"""How the items of one list take sales from each other, so that none is counted twice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.caused.features import kind_in_model
from butfor.compiled import Indices, Int32Vector, Record, compiled
from butfor.ids import UNKNOWN
from butfor.organic.sparse import SparseRows


@dataclass(frozen=True, eq=False)
class Rivalry(Record):
    """The kinds of one catalogue's items, and the powers of `TakeFacts` by which take falls down a list."""

    row_of_index: Int32Vector
    kind_of: Int32Vector  # by the model's row
    position_power: float
    same_kind_power: float
    other_kind_power: float


@dataclass(frozen=True, eq=False)
class Competition(Record):
    """The competition in each list of a batch.

    An item's *take*, its chance of being bought through the list, falls with each item of its *kind* above it. A kind
    is a group of items that are alternatives to each other.
    """

    rivalry: Rivalry
    visits: SparseRows  # lists by kinds. A cell's first number is the kind's weight in the visit that is under way

    def discounts(self, row: int, items: Sequence[int]) -> Floats:
        """Return the factor by which its position and the like items above it lower each item's chance of a sale.

        `row` says which of the batch's lists has these items.
        """
        return _discounts(self, row, items)


# No item has a kind in this one, and so none gives way.
NO_COMPETITION = Competition(
    Rivalry(np.zeros(0), np.zeros(0), position_power=0, same_kind_power=0, other_kind_power=0), SparseRows.empty(0)
)


def kind_among_rivals(competition: Competition, index: int) -> int:
    """Return the kind within which an item competes for sales, or UNKNOWN if it has none. For loops only."""
    return kind_in_model(competition.rivalry.row_of_index, competition.rivalry.kind_of, index)


def crowding(competition: Competition, row: int, kind: int, kinds: Ints, count: int) -> float:
    """Return the factor by which the items of its kind above it lower an item's take. For loops only.

    The item is in the batch's list `row`, and those above it have the first `count` of these `kinds`.
    """
    rivals = 0
    for earlier in range(count):
        rivals += kinds[earlier] == kind
    if kind == UNKNOWN or not rivals:
        return 1.0
    visits = competition.visits
    power = competition.rivalry.other_kind_power
    for cell in range(visits.starts[row], visits.starts[row + 1]):
        if visits.columns[cell] == kind and visits.values[cell, 0] > 0:
            power = competition.rivalry.same_kind_power
    return float((1 + rivals) ** power)


@compiled
def _discounts(competition: Competition, row: int, items: Indices) -> Floats:
    """Return, for each item of a list, the factor for its position times that for its rivals above it."""
    kinds = np.empty(len(items), np.int32)
    discounts = np.empty(len(items))
    for place, index in enumerate(items):
        kinds[place] = kind_among_rivals(competition, index)
        for_position = (place + 1) ** competition.rivalry.position_power
        discounts[place] = for_position * crowding(competition, row, kinds[place], kinds, place)
    return discounts
