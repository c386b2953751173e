"""An event as a person's history holds it."""

from collections.abc import Iterable
from typing import NamedTuple

# The ways in which an event can have come. Histories in Redis hold these numbers.
FEEDBACK = 0
IMPORT = 1
WEBHOOK = 2


class HistoryEvent(NamedTuple):
    """Something that a person did with an item. A history is a sequence of these events, oldest first."""

    timestamp: int  # when it happened, in microseconds
    type: str
    item_id: str  # empty for the refund of a whole order
    order_id: str | None = None
    value: float | None = None  # negative for a refund
    received_at: int = 0
    origin: int = FEEDBACK
    event_id: str = ""

    @property
    def imported(self) -> bool:
        """Whether the event came in an imported file."""
        return self.origin == IMPORT


def is_refund(event: HistoryEvent) -> bool:
    """Return whether an event is a refund, which is one of any type with a negative value."""
    return (event.value or 0) < 0


def is_of(event_type: str, types: Iterable[str]) -> bool:
    """Return whether an event's type is one of `types`, in any letter case."""
    return event_type.lower() in map(str.lower, types)
