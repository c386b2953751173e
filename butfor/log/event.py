"""An event, as a user's history holds it."""

from collections.abc import Iterable
from typing import NamedTuple

FEEDBACK, IMPORT, WEBHOOK = range(3)  # how an event came; histories in Redis hold these numbers


class HistoryEvent(NamedTuple):
    """Something that a user did with an item. A history is a sequence of these, oldest first."""

    timestamp: int
    type: str
    item_id: str  # empty for the refund of a whole order
    order_id: str | None = None
    value: float | None = None
    received_at: int = 0
    origin: int = FEEDBACK
    event_id: str = ""

    @property
    def imported(self) -> bool:
        """Whether it came in a file."""
        return self.origin == IMPORT


def is_of(event_type: str, types: Iterable[str]) -> bool:
    """Whether it is one of these types, whatever the case."""
    return event_type.lower() in map(str.lower, types)
