"""From a person's events as they are logged to their history. Serving and training both follow these rules."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from butfor.arrays import Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.database.rows import Row
from butfor.log import money
from butfor.log.event import FEEDBACK, WEBHOOK, HistoryEvent, is_of
from butfor.times import DAY, MINUTE

HISTORY_LENGTH = 500  # a user's latest events that count for ranking
LASTING = 50  # and of those before, the latest reward and goal events, so that no flood of others pushes them out
HISTORY_DEPTH = 5000  # events that serving looks through for either, so that a bot costs no more
FEW_LINKS = 6  # that are each read so far; more share what that many would get
CLOCK_SLACK = 5 * MINUTE  # an event that is dated further past its arrival counts as of its arrival
ROUNDING = money.ROUNDING
DIGITS = money.DIGITS

_IN_ORDER = attrgetter("timestamp", "item_id")
_ORIGIN = attrgetter("origin")
_ARRIVAL = attrgetter("received_at", "origin")


class HistoryTypes(NamedTuple):
    """Those that a history treats apart."""

    rewards: Collection[str]
    goals: Collection[str]

    @property
    def lasting(self) -> tuple[str, ...]:
        """Those that outlast the others; see LASTING."""
        return *self.rewards, *self.goals


def event_of(row: Row) -> HistoryEvent | None:
    """Feedback's row in the log as histories are made of it, or None if it has no part in them."""
    if row["type"].lower() == "rendered" or not (row["item_id"] or (row["value"] or 0) < 0):
        return None
    happened_at = row["received_at"] if row["timestamp"] > row["received_at"] + CLOCK_SLACK else row["timestamp"]
    about = row["type"], row["item_id"] or "", row["order_id"], row["value"]
    return HistoryEvent(
        happened_at, *about, row["received_at"], WEBHOOK if row.get("by_webhook") else FEEDBACK, row["event_id"]
    )


def history_of(events: Iterable[HistoryEvent], types: HistoryTypes, catalogue: Catalogue) -> list[HistoryEvent]:
    """The latest of these events, oldest first, under their items' own ids, less duplicates and what was refunded. Of
    two with one id, the last is taken."""
    distinct = list({event.event_id: event for event in events}.values())
    latest = sorted(_once(_unaliased(distinct, catalogue) if len(catalogue.aliases) else distinct), key=_IN_ORDER)
    if earlier := latest[:-HISTORY_LENGTH]:
        lasting = [event for event in earlier if is_of(event.type, types.lasting)]
        latest = lasting[-LASTING:] + latest[-HISTORY_LENGTH:]
    if any(map(_is_refund, latest)):
        return [latest[n] for n in standing(latest, types.goals)]
    return latest


class HistoryRanges(NamedTuple):
    """The two half-open ranges of events that make up each of many histories, with one array entry per history."""

    lasting_start: Ints  # these two index the array of lasting events' places
    lasting_end: Ints
    latest_start: Ints  # these two index the events themselves
    latest_end: Ints


def history_ranges(first: Ints, cut: Ints, lasting_places: Ints) -> HistoryRanges:
    """Return which events make up the history at each of many moments, by the length rule of `history_of`.

    The events of all people lie end to end, each person's oldest first. History n is taken from the events from
    `first[n]` up to `cut[n]`. `lasting_places` holds the places of all events of a lasting type, in ascending order.
    """
    latest_start = np.maximum(first, cut - HISTORY_LENGTH)
    lasting_end = lasting_places.searchsorted(latest_start)
    lasting_start = np.maximum(lasting_places.searchsorted(first), lasting_end - LASTING)
    return HistoryRanges(lasting_start, lasting_end, latest_start, latest_end=cut)


def _unaliased(events: Sequence[HistoryEvent], catalogue: Catalogue) -> list[HistoryEvent]:
    pairs = zip(events, catalogue.meant_by([event.item_id for event in events]), strict=True)
    return [event if event.item_id is item_id else event._replace(item_id=item_id) for event, item_id in pairs]


def _once(events: Collection[HistoryEvent]) -> Collection[HistoryEvent]:
    """The rule of `duplicates.py` for one person's events, without loading Polars."""
    if not any(map(_ORIGIN, events)) or len(set(map(_ARRIVAL, events))) == 1:
        return events
    if len(set(map(_IN_ORDER, events))) == len(events) and not any(map(_is_money, events)):
        return events
    kept, copies = [], Counter[object]()
    first_origins: dict[object, object] = {}
    for event in sorted(events, key=_ARRIVAL):
        origin = event.origin, event.received_at * event.imported  # an import's rows all arrive at once
        key = _sameness(event)
        if event.order_id is None or _is_refund(event):
            copies[key, origin] += 1
            key = key, copies[key, origin]
        if first_origins.setdefault(key, origin) == origin:
            kept.append(event)
    return kept


def _sameness(event: HistoryEvent) -> object:
    if _is_refund(event):
        return event.order_id, event.value, event.timestamp // DAY
    return event.type.lower(), event.item_id, event.order_id or (event.timestamp, event.value)


def _is_money(event: HistoryEvent) -> bool:
    return event.order_id is not None or _is_refund(event)


def standing(events: Sequence[HistoryEvent], goal_types: Collection[str]) -> list[int]:
    """The places of those of one person's events that are no refund, and that no refund has taken back.

    An item's refund takes back its line in the order named, or else its latest purchase. One that names no item takes
    back its order, once the refunds add up to the whole of it.
    """
    kept, purchase_types = set(range(len(events))), {"purchase", *map(str.lower, goal_types)}
    by_item: dict[str, list[int]] = defaultdict(list)
    by_order: dict[str | None, list[int]] = defaultdict(list)
    refunded: dict[str | None, float] = defaultdict(float)
    for n in sorted(kept, key=lambda n: (events[n].timestamp, _is_refund(events[n]))):
        event = events[n]
        if _is_refund(event):
            lines = by_order[event.order_id] if event.order_id else []
            if event.item_id:
                bought = [m for m in lines if events[m].item_id == event.item_id] or by_item[event.item_id]
                kept.difference_update([m for m in bought if m in kept][-1:])
            refunded[event.order_id] += event.value or 0
            if not event.item_id and sum(events[m].value or 0 for m in lines) + refunded[event.order_id] < ROUNDING:
                kept.difference_update(lines)
            kept.remove(n)
        elif event.type.lower() in purchase_types:
            by_item[event.item_id].append(n)
            by_order[event.order_id].append(n)
    return sorted(kept)


def _is_refund(event: HistoryEvent) -> bool:
    return (event.value or 0) < 0
