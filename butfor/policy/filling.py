"""The compiled loop that fills lists one place at a time, where an item gives way for the like items above it."""

import math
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
from butfor.policy.cap_codes import NO_CAPS, CapCodes, fits_caps
from butfor.policy.query import MAX_K
from butfor.policy.tournament import GONE, leader, new_tournament, set_priority
from butfor.policy.variety import Resemblance, held_back, resemblance_to

MOST_COMPARED = 2 * MAX_K  # an item gives way only for those in this many places, which bounds a long list's work
_LOWEST_MERIT = -1e300  # that of a candidate whose own is lower or no number, so that it still comes before a gap


@dataclass(frozen=True, eq=False)
class Fillings(Record):
    """The rules for filling a batch of lists, such as their pins and lengths, as arrays for a compiled loop.

    The first five arrays have a row for each list. The boosts and the caps hold for all the lists.
    """

    pinned: Int32Matrix  # these count as being above all the candidates
    excluded: Int32Matrix
    wanted: Int32Vector
    lengths: Int32Vector  # as in `Candidates`
    variety: Float64Vector  # as its query asks for, or NaN for the default
    factors: Float64Vector  # the boost of each item of the catalogue, or empty if there are none
    caps: CapCodes

    @classmethod
    def of(cls, plans: Sequence[ListPlan], lengths: Sequence[int]) -> Self:
        """Gather the plans of lists that have the same boosts and caps."""
        boosting = plans[0].boosting
        return cls(
            pinned=padded([plan.pinned for plan in plans]),
            excluded=padded([plan.pool.excluded for plan in plans]),
            wanted=np.array([plan.wanted for plan in plans], np.int32),
            lengths=np.array(lengths, np.int32),
            variety=np.array([plan.query.variety for plan in plans], float),
            factors=boosting.factors if boosting else NO_FACTORS,
            caps=plans[0].caps or NO_CAPS,
        )


@compiled
def fill_lists(
    fillings: Fillings,
    items: Int32Matrix,
    merits: Float64Matrix,
    scores: Float64Matrix,
    competition: Competition,
    resemblance: Resemblance,
    default_variety: float,
) -> tuple[Ints, Floats, Ints]:
    """Fill each list of a batch from its candidates, one place at a time.

    Return each list's items, best first and padded with UNKNOWN, their `scores`, and how many candidates its caps
    passed over.

    `merits` and `scores` may have more columns than `items`.
    """
    picks = np.full((len(items), min(fillings.wanted.max(), items.shape[1])), UNKNOWN, np.int32)
    scores_of_picks = np.zeros(picks.shape)
    passed_over = np.empty(len(items), np.int64)
    for row in range(len(items)):
        alone = _merits_alone(row, fillings, items[row], merits[row])
        variety = default_variety if math.isnan(fillings.variety[row]) else fillings.variety[row]
        positions, passed_over[row] = _fill(row, fillings, items[row], alone, competition, resemblance, variety)
        for place, position in enumerate(positions):
            picks[row, place] = items[row, position]
            scores_of_picks[row, place] = scores[row, position]
    return picks, scores_of_picks, passed_over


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
    row: int,
    fillings: Fillings,
    items: Ints,
    merits: Floats,
    competition: Competition,
    resemblance: Resemblance,
    variety: float,
) -> tuple[Ints, int]:
    """Give each place of one list the candidate that fits its caps, and whose merit is highest once it has given way.

    Giving way only ever lowers a merit. So the candidates wait in a queue by their merits as last worked out, and only
    the best of them is compared with the items above it. If it is still the best, it gets the place.

    Return the positions of the picks among the `items`, and the number of candidates that a cap had no room for.
    """
    picks = np.empty(fillings.wanted[row], np.int64)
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
    size = passed_over = 0
    while size < len(picks) and size + passed_over < fillings.lengths[row]:
        position = leader(queue)
        if queue.priorities[position] == GONE:
            break
        place = pin_count + size
        above[place] = items[position]
        kinds[place] = kind_among_rivals(competition, items[position])
        counted = min(place, MOST_COMPARED)
        merit = merits[position]
        merit = min(merit * crowding(competition, row, kinds[place], kinds, counted), merit)  # rivals lessen no harm
        if variety:
            resemblances[position] += resemblance_to(
                resemblance, above, place, compared[position], counted, cell_of_term
            )
            compared[position] = counted
            merit = held_back(merit, resemblances[position], variety)

        merit = max(merit, _LOWEST_MERIT)
        if merit < queue.priorities[position]:
            set_priority(queue, position, merit)
            continue
        set_priority(queue, position, GONE)
        if fits_caps(fillings.caps, above, place):
            picks[size] = position
            size += 1
        else:
            passed_over += 1
    return picks[:size], passed_over
