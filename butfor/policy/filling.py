"""The compiled loop that fills lists one place at a time, where an item gives way for the like items above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Floats, Ints, padded
from butfor.caused.competition import Competition, crowding, kind_among_rivals
from butfor.compiled import Float64Matrix, Float64Vector, Int32Matrix, Int32Vector, Record, compiled
from butfor.ids import UNKNOWN
from butfor.organic.sparse import NO_FACTORS
from butfor.policy.boosting import boosted
from butfor.policy.candidates import ListPlan
from butfor.policy.query import MAX_K
from butfor.policy.tournament import GONE, leader, new_tournament, set_priority
from butfor.policy.variety import Resemblance, held_back, resemblance_to

SPARE_FACTOR = 3  # a capped list is varied to this many times its length, since its caps pass over some items
MOST_VARIED = 2 * MAX_K  # places; the work grows as their number squared
_LOWEST_MERIT = -1e300  # that of a candidate whose own is lower or no number, so that it still comes before a gap


@dataclass(frozen=True, eq=False)
class Fillings(Record):
    """What the plans of a batch of lists say about filling them, in arrays with a row for each list."""

    pinned: Int32Matrix  # these count as being above all the candidates
    excluded: Int32Matrix
    wanted: Int32Vector  # how many items to pick. A capped list gets as many as its candidates' depth allows
    varied: Int32Vector  # how many of the first picks the later ones are held back for resembling
    factors: Float64Vector  # the boost of each item of the catalogue, or empty if there are none

    @classmethod
    def of(cls, plans: Sequence[ListPlan], depths: Sequence[int]) -> Self:
        """Gather the plans of lists that have the same boosts, and may each use so many of their best candidates."""
        wanted = [depth if plan.is_capped else plan.wanted for plan, depth in zip(plans, depths, strict=True)]
        varied = [min(SPARE_FACTOR * plan.wanted, MOST_VARIED) for plan in plans]
        boosting = plans[0].boosting
        return cls(
            pinned=padded([plan.pinned for plan in plans]),
            excluded=padded([plan.pool.excluded for plan in plans]),
            wanted=np.array(wanted, np.int32),
            varied=np.array(varied, np.int32),
            factors=boosting.factors if boosting else NO_FACTORS,
        )


@compiled
def fill_lists(
    fillings: Fillings,
    items: Int32Matrix,
    merits: Float64Matrix,
    competition: Competition,
    resemblance: Resemblance,
    varieties: Float64Vector,
) -> tuple[Ints, Ints]:
    """Return the positions of each list's picks among its `items`, best first, and how many picks each list has.

    `merits` may have more columns than `items`, and `varieties` has each list's value of that rule.
    """
    positions = np.zeros((len(items), min(fillings.wanted.max(), items.shape[1])), np.int64)
    sizes = np.empty(len(items), np.int64)
    for row in range(len(items)):
        alone = _merits_alone(row, fillings, items[row], merits[row])
        picks = positions[row, : fillings.wanted[row]]
        sizes[row] = _fill(picks, row, fillings, items[row], alone, competition, resemblance, varieties[row])
    return positions, sizes


def _merits_alone(row: int, fillings: Fillings, items: Ints, merits: Floats) -> Floats:
    """Return the boosted merit of each of one list's candidates, which is GONE for a gap and for an excluded item."""
    alone = np.empty(len(items))
    for position, index in enumerate(items):
        merit = boosted(merits[position], fillings.factors[index]) if len(fillings.factors) else merits[position]
        alone[position] = GONE if index == UNKNOWN else merit if merit > _LOWEST_MERIT else _LOWEST_MERIT
    for excluded in fillings.excluded[row]:
        for position in range(len(items)):
            alone[position] = GONE if items[position] == excluded else alone[position]
    return alone


def _fill(
    picks: Ints,
    row: int,
    fillings: Fillings,
    items: Ints,
    merits: Floats,
    competition: Competition,
    resemblance: Resemblance,
    variety: float,
) -> int:
    """Give each place the candidate whose merit is highest once it has given way, and return how many are filled.

    Giving way only ever lowers a merit. So the candidates wait in a queue by their merits as last worked out, and only
    the best of them is compared with the items above it. If it is still the best, it gets the place.
    """
    above = np.empty(fillings.pinned.shape[1] + len(picks), np.int32)
    kinds = np.empty(len(above), np.int32)
    pin_count = 0
    for index in fillings.pinned[row]:
        above[pin_count] = index
        kinds[pin_count] = kind_among_rivals(competition, index)
        pin_count += index != UNKNOWN

    queue = new_tournament(merits)
    resemblances = np.zeros(len(items))
    compared = np.zeros(len(items), np.int64)  # how many of the items above each candidate `resemblances` has counted
    cell_of_term = np.empty(resemblance.term_count, np.int32)
    size = 0
    while size < len(picks):
        position = leader(queue)
        if queue.priorities[position] == GONE:
            break
        place = pin_count + size
        above[place] = items[position]
        kinds[place] = kind_among_rivals(competition, items[position])
        merit = min(merits[position] * crowding(competition, row, kinds, place), merits[position])  # harm stays whole
        if variety:
            first = compared[position]
            compared[position] = pin_count + min(size, fillings.varied[row])
            resemblances[position] += resemblance_to(resemblance, above, place, first, compared[position], cell_of_term)
            merit = held_back(merit, resemblances[position], variety)
        merit = max(merit, _LOWEST_MERIT)
        if merit < queue.priorities[position]:
            set_priority(queue, position, merit)
        else:
            set_priority(queue, position, GONE)
            picks[size] = position
            size += 1
    return size
