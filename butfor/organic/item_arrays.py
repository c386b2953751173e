"""How a compiled loop looks up what an organic model knows of an item, by the item's index in a catalogue."""

from dataclasses import dataclass, field

import numpy as np

from butfor.arrays import Floats
from butfor.compiled import Float32Matrix, Float32Vector, Int32Vector, Record, compiled
from butfor.ids import UNKNOWN
from butfor.organic.organic import ITEM_FACTS
from butfor.simd import Lanes, load, store

FACT_COUNT = len(ITEM_FACTS)


@dataclass(frozen=True, eq=False)
class ItemArrays(Record):
    """The arrays of `NeighbourTables` that describe single items. The functions below read them."""

    row_of_index: Int32Vector
    stand_in_rows: Int32Vector
    facts: Float32Matrix  # by the model's row; this and `factors` end with a row for an item that has no record
    factors: Float32Matrix
    # The rest are those of `RevisedItems`, and are empty if there are none. All but the first are by position there.
    revised_positions: Int32Vector = field(default_factory=lambda: np.zeros(0, np.int32))
    revised_facts: Float32Matrix = field(default_factory=lambda: np.zeros((0, 0), np.float32))
    shares: Float32Vector = field(default_factory=lambda: np.zeros(0, np.float32))
    least_chances: Float32Vector = field(default_factory=lambda: np.zeros(0, np.float32))
    nearest_twins: Int32Vector = field(default_factory=lambda: np.zeros(0, np.int32))
    twin_weights: Float32Vector = field(default_factory=lambda: np.zeros(0, np.float32))


def revised_position(items: ItemArrays, index: int) -> int:
    """Return where an item stands among those whose facts are not the model's, or UNKNOWN if its facts are."""
    return items.revised_positions[index] if len(items.revised_positions) else UNKNOWN


def facts_of(items: ItemArrays, index: int) -> Lanes:
    """Return an item's ITEM_FACTS. UNKNOWN gets those of an item with no record."""
    position = revised_position(items, index)
    if position != UNKNOWN:
        return load(items.revised_facts, position, 0, FACT_COUNT)
    last_row = len(items.facts) - 1
    return load(items.facts, last_row if index == UNKNOWN else min(items.row_of_index[index], last_row), 0, FACT_COUNT)


def row_of_factors(items: ItemArrays, index: int) -> int:
    """Return which row of the factors an item has. A new item has its twin's, and UNKNOWN has one of zeros."""
    last_row = len(items.factors) - 1
    return last_row if index == UNKNOWN else min(items.stand_in_rows[index], last_row)


@compiled
def look_up_facts(items: ItemArrays, indices: Int32Vector) -> Floats:
    """Return the facts that the network is told of each item, such as its demand and price, as [items, ITEM_FACTS]."""
    facts = np.empty((len(indices), FACT_COUNT), np.float32)
    for place, index in enumerate(indices):
        store(facts, place, 0, facts_of(items, index))
    return facts
