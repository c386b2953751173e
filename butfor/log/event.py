"""An event, as a user's history holds it."""

from typing import NamedTuple


class Event(NamedTuple):
    """Something that a user did with an item. A history is a sequence of these, oldest first."""

    timestamp: int
    type: str
    item_id: str
    order_id: str | None = None
