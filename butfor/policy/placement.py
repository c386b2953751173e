"""A placement's stored rules, and those of them that hold only for a time."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import orjson

from butfor.times import FOREVER, NEVER, from_datetime, parse_duration

Fields = Mapping[str, Any]  # of a request or a placement, as JSON

ADDING_UP = "filter", "candidates", "exclude"  # a request's hold beside its placement's; its other fields win


class Pin(NamedTuple):
    """An item that stands at a position, from one instant until another."""

    item_id: str
    position: int
    start: int = NEVER
    end: int = FOREVER


class Boost(NamedTuple):
    """A factor on the scores of the items that pass a filter, likewise."""

    filter: bytes  # as JSON, which can key a cache
    factor: float
    start: int = NEVER
    end: int = FOREVER


class Placement:
    """What a request that names it gets by default, as of one revision. Whatever is worked out from its rules is kept
    for as long as this object is."""

    def __init__(self, fields: Fields, revision: int | None = None) -> None:
        self.fields, self.revision = fields, revision
        self.defaults = parsed({name: value for name, value in fields.items() if name not in ADDING_UP})
        self.window = parse_duration(fields["attribution_window"]) if "attribution_window" in fields else None
        self.narrows = any(name in fields for name in ADDING_UP)

    def get(self, name: str, request: Fields, default: Any = None) -> Any:
        """A field as it holds for this request."""
        return request.get(name, self.defaults.get(name, default))

    def excluded_types(self, request: Fields) -> Sequence[str]:
        """Both its own `exclude_seen` and the request's."""
        return *self.fields.get("exclude_seen", ()), *request.get("exclude_seen", ())


def parsed(fields: Fields) -> Fields:
    """With any pins and boosts as `Pin` and `Boost`."""
    if "pins" in fields:
        fields = {**fields, "pins": [Pin(p["item_id"], p["position"], *period(p)) for p in fields["pins"]]}
    if "boosts" in fields:
        boosts = [Boost(as_key(b["filter"]), b["factor"], *period(b)) for b in fields["boosts"]]
        fields = {**fields, "boosts": boosts}
    return fields


def period(rule: Fields) -> tuple[int, int]:
    """The first instant at which a pin or a boost holds, and the first at which it no longer does."""
    start, end = (rule.get(name) and from_datetime(datetime.fromisoformat(rule[name])) for name in ("from", "until"))
    return NEVER if start is None else start, FOREVER if end is None else end


def as_key(conditions: Fields | None) -> bytes:
    """A filter as JSON that is the same whatever its order."""
    return orjson.dumps(conditions or {}, option=orjson.OPT_SORT_KEYS)


NO_PLACEMENT = Placement({})  # also for a name that is not stored
