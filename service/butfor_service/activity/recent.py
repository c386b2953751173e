"""An event as the request path needs it."""

from typing import NamedTuple

from butfor.times import DAY

KEPT_FOR = 7 * DAY
KEPT_PER_USER = 50


class Recent(NamedTuple):
    timestamp: int
    type: str
    item_id: str
