"""A batch of histories as flat arrays, and the rule that divides a history into steps and visits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from butfor.arrays import Bools, Ints, starts_of
from butfor.compiled import Int8Vector, Int32Vector, Int64Vector, Record
from butfor.ids import UNKNOWN, Ids
from butfor.log.event import HistoryEvent
from butfor.organic.organic import OrganicFacts
from butfor.times import MINUTE

VISIT_GAP = 30 * MINUTE  # a visit is a run of events with no longer gap than this


@dataclass(frozen=True, eq=False)
class HistoryArrays(Record):
    """A batch of histories laid end to end, each oldest event first, with one array for each field of an event."""

    starts: Int64Vector  # history h has the events from starts[h] up to starts[h + 1]
    items: Int32Vector  # indices in the catalogue
    kinds: Int8Vector  # each event's type, as `OrganicFacts.kinds_of` numbers it
    times: Int64Vector  # in microseconds
    orders: Int64Vector  # a number that stands for the order_id, or 0 for none
    asked_at: Int64Vector  # for each history, when its list is asked for

    def __len__(self) -> int:
        return len(self.asked_at)


def breaks_before_event(gap: Any, order: Any, previous_order: Any) -> tuple[Any, Any]:
    """Return whether an event starts a step, and whether it starts a visit, given the `gap` since the one before it.

    A step is what happened at once: the events of one instant, or the lines of one order. They count as equally recent.
    A visit ends at a gap of over VISIT_GAP between two steps. The arguments may be numbers or arrays.
    """
    starts_step = (gap > 0) & ((order != previous_order) | (order == 0))
    return starts_step, starts_step & (gap > VISIT_GAP)


def mark_steps_and_visits(firsts: Bools, times: Ints, orders: Ints) -> tuple[Bools, Bools]:
    """Mark the events that start a step, and those that start a visit, in histories that are laid end to end.

    `firsts` marks the events that start a history.
    """
    starts_step, starts_visit = breaks_before_event(times[1:] - times[:-1], orders[1:], orders[:-1])
    steps = firsts.copy()
    steps[1:] |= starts_step
    visits = firsts.copy()
    visits[1:] |= starts_visit
    return steps, visits


def as_arrays(
    histories: Sequence[Sequence[HistoryEvent]], asked_at: Sequence[int], items: Ids, facts: OrganicFacts
) -> HistoryArrays:
    """Convert histories of events to flat arrays, leaving out the events on items that are not among `items`.

    `asked_at` has, for each history, the time of its request in microseconds.
    """
    events = list(chain.from_iterable(histories))
    columns = zip(*events, strict=True) if events else [()] * len(HistoryEvent._fields)
    times, types, item_ids, order_ids = islice(columns, 4)  # the first four fields of a HistoryEvent
    arrays = HistoryArrays(
        starts=np.array([0, *accumulate(map(len, histories))]),
        items=items.find(item_ids),
        kinds=facts.kinds_of(types),
        times=np.array(times, np.int64),
        orders=np.array([hash(order_id) if order_id else 0 for order_id in order_ids], np.int64),
        asked_at=np.array(asked_at, np.int64),
    )
    return _only(arrays, arrays.items != UNKNOWN) if UNKNOWN in arrays.items.tolist() else arrays


def _only(histories: HistoryArrays, is_kept: Bools) -> HistoryArrays:
    """Return the histories with only the marked events."""
    return HistoryArrays(
        starts=starts_of(is_kept)[histories.starts],
        items=histories.items[is_kept],
        kinds=histories.kinds[is_kept],
        times=histories.times[is_kept],
        orders=histories.orders[is_kept],
        asked_at=histories.asked_at,
    )
