"""A batch of histories as arrays, and their steps and visits."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from butfor.arrays import Bools, Ints
from butfor.ids import UNKNOWN, Ids
from butfor.log.event import HistoryEvent
from butfor.organic.organic import OrganicFacts
from butfor.organic.sparse import starts_of
from butfor.times import MINUTE

VISIT_GAP = 30 * MINUTE  # a visit is a run of events with no longer gap


@dataclass(frozen=True, eq=False)
class HistoryArrays:
    """Each query's events, oldest first, end to end."""

    starts: Ints  # query q has the events from starts[q] up to starts[q + 1]
    items: Ints  # int32 indices in the catalogue
    kinds: Ints  # each event's type, as `Organic.kinds` numbers it
    times: Ints
    orders: Ints  # a number for the order_id, or 0
    asked_at: Ints  # for each query

    def __len__(self) -> int:
        return len(self.asked_at)


def step_and_visit_starts(firsts: Bools, times: Ints, orders: Ints) -> tuple[Bools, Bools]:
    """Which events start a step, and which a visit, given those that start a history.

    A step is what happened at once: events of one instant, or the lines of one order. They are equally recent.
    """
    gaps = times[1:] - times[:-1]
    steps, visits = firsts.copy(), firsts.copy()
    steps[1:] |= (gaps > 0) & ((orders[1:] != orders[:-1]) | (orders[1:] == 0))
    visits[1:] |= steps[1:] & (gaps > VISIT_GAP)
    return steps, visits


def as_arrays(
    histories: Sequence[Sequence[HistoryEvent]], asked_at: Sequence[int], items: Ids, facts: OrganicFacts
) -> HistoryArrays:
    """Less the events on items that are not among `items`."""
    events = list(chain.from_iterable(histories))
    times, types, item_ids, order_ids = islice(zip(*events, strict=True), 4) if events else [()] * 4
    indices, starts = items.find(item_ids).astype(np.int32), starts_of([len(each) for each in histories])
    orders = np.array([hash(each) if each else 0 for each in order_ids], np.int64)
    listed, kinds, instants = indices != UNKNOWN, facts.kinds_of(types), np.array(times, np.int64)
    columns = indices[listed], kinds[listed], instants[listed], orders[listed]
    return HistoryArrays(starts_of(listed)[starts], *columns, np.array(asked_at, np.int64))
