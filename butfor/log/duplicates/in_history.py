"""This package's rule for duplicates in plain Python, for one person's history. `in_frames.py` has it in Polars.

An order's total names no item, and so is in no history. That part of the rule is therefore not here.
"""

from collections import Counter
from collections.abc import Collection, Hashable
from operator import attrgetter

from butfor.log.event import HistoryEvent, is_refund
from butfor.times import DAY

_ORIGIN = attrgetter("origin")
_ARRIVAL = attrgetter("received_at", "origin")
_TIME_AND_ITEM = attrgetter("timestamp", "item_id")


def without_duplicates(events: Collection[HistoryEvent]) -> Collection[HistoryEvent]:
    """Return one person's events, less those that repeat what another origin brought first.

    An origin is the feedback API, the webhook, or one import. Neither the argument nor the result need be in order.
    """
    if not _may_have_duplicates(events):
        return events
    originals = []
    copies = Counter[Hashable]()
    first_origins: dict[Hashable, Hashable] = {}
    for event in sorted(events, key=_ARRIVAL):
        # An import's rows all arrive at once, so their arrival tells one import from another.
        origin = event.origin, event.received_at if event.imported else 0
        key = _sameness_key(event)
        if event.order_id is None or is_refund(event):
            copies[key, origin] += 1
            key = key, copies[key, origin]
        if first_origins.setdefault(key, origin) == origin:
            originals.append(event)
    return originals


def _may_have_duplicates(events: Collection[HistoryEvent]) -> bool:
    """Return False for the usual histories, in which a quick look shows that no event can repeat another."""
    is_all_feedback = not any(map(_ORIGIN, events))  # FEEDBACK is 0
    if is_all_feedback or len(set(map(_ARRIVAL, events))) == 1:
        return False
    return len(set(map(_TIME_AND_ITEM, events))) < len(events) or any(map(_is_order_line_or_refund, events))


def _sameness_key(event: HistoryEvent) -> Hashable:
    """Return a value that two of a person's events share if the rule takes them for the same."""
    if is_refund(event):
        return event.order_id, event.value, event.timestamp // DAY
    return event.type.lower(), event.item_id, event.order_id or (event.timestamp, event.value)


def _is_order_line_or_refund(event: HistoryEvent) -> bool:
    return event.order_id is not None or is_refund(event)
