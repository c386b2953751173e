"""A placement's rules as a form, and back."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from butfor.catalogue.attributes import typed
from butfor.errors import InvalidError
from butfor.policy.placement import Fields
from butfor_service.console.placements.rules import LISTS
from butfor_service.console.shell.typed_lists import names, values, written
from butfor_service.placements.schemas import StoredPlacement

Test = Literal["any", "not", "gte", "gt", "lte", "lt"]
Row = TypeVar("Row", bound=BaseModel)

_SINGLES = "k", "ranker", "objective", "explore", "mode", "blend", "attribution_window"
_UNSAID = {"ranker": "model", "mode": "recommend"}  # the form has one choice for these and for saying nothing


class ConditionRow(BaseModel):
    """One test of one attribute."""

    attribute: str = ""
    test: Test = "any"
    value: str = ""


class CapRow(BaseModel):
    """At most so many items with one value of an attribute."""

    attribute: str = ""
    most: str = ""


class PinRow(BaseModel):
    """An item at a position, perhaps for a time."""

    item_id: str = ""
    position: str = ""
    start: str = ""
    until: str = ""


class BoostRow(BaseModel):
    """A factor for the items that meet some conditions, perhaps for a time."""

    factor: str = ""
    filter: dict[int, ConditionRow] = {}
    start: str = ""
    until: str = ""


class PlacementDraft(BaseModel):
    """The fields of a stored placement, as they were typed."""

    k: str = ""
    ranker: str = ""
    objective: str = ""
    explore: str = ""
    mode: str = ""
    blend: str = ""
    attribution_window: str = ""
    candidates: str = ""
    exclude: str = ""
    exclude_seen: str = ""
    only_seen: str = ""
    same: str = ""
    include: str = ""
    filter: dict[int, ConditionRow] = {}
    max_per: dict[int, CapRow] = {}
    pins: dict[int, PinRow] = {}
    boosts: dict[int, BoostRow] = {}

    @classmethod
    def of(cls, stored: Fields) -> "PlacementDraft":
        """As the form first shows them."""
        said = {name: value for name, value in stored.items() if value != _UNSAID.get(name)}
        caps = (CapRow(attribute=written([name]), most=str(most)) for name, most in said.get("max_per", {}).items())
        pins = (
            PinRow(item_id=written([pin["item_id"]]), position=str(pin["position"]), **_times_shown(pin))
            for pin in said.get("pins", ())
        )
        boosts = (
            BoostRow(factor=written([each["factor"]]), filter=_condition_rows(each["filter"]), **_times_shown(each))
            for each in said.get("boosts", ())
        )
        return cls(
            **{name: written([said[name]]) for name in _SINGLES if name in said},
            **{name: written(said[name]) for name in LISTS if name in said},
            filter=_condition_rows(said.get("filter", {})),
            max_per=dict(enumerate(caps)),
            pins=dict(enumerate(pins)),
            boosts=dict(enumerate(boosts)),
        )

    def placement(self, stored: Fields) -> StoredPlacement:
        """A field that was not touched stays exactly as it is `stored`, even where a form cannot say it."""
        before, fields = self.of(stored), {}
        for name in PlacementDraft.model_fields:
            entered = getattr(self, name)
            value = stored.get(name) if entered == getattr(before, name) else _read(name, entered)
            if value is not None:
                fields[name] = value
        return StoredPlacement.model_validate(fields)


def _read(name: str, entered: Any) -> object:
    if name in _SINGLES:
        return typed(entered) if entered else None
    return (names(entered) if name in LISTS else _OF_ROWS[name](entered)) or None


def _condition_rows(conditions: Fields) -> dict[int, ConditionRow]:
    rows = (
        ConditionRow(attribute=written([name]), test=test, value=written(value if isinstance(value, list) else [value]))
        for name, condition in conditions.items()
        for test, value in (condition if isinstance(condition, dict) else {"any": condition}).items()
    )
    return dict(enumerate(rows))


def _times_shown(rule: Fields) -> dict[str, str]:
    """As a browser's field for a time gives them back."""
    return {
        field: rule.get(name, "")[:19].removesuffix(":00") for field, name in (("start", "from"), ("until", "until"))
    }


def _times(row: PinRow | BoostRow) -> dict[str, str]:
    return {name: text for name, text in (("from", row.start), ("until", row.until)) if text}


def _filled(rows: Mapping[int, Row]) -> Iterable[Row]:
    return (row for row in rows.values() if row.model_dump(exclude_defaults=True, exclude={"test"}))


def _one(text: str, what: str) -> str:
    if len(found := names(text)) != 1:
        raise InvalidError(f"each {what}. One with a comma goes in double quotes" if found else f"each {what}")
    return found[0]


def _filter(rows: Mapping[int, ConditionRow]) -> dict[str, dict[str, object]]:
    conditions: dict[str, dict[str, object]] = {}
    for row in _filled(rows):
        name, found = _one(row.attribute, "condition needs one attribute"), values(row.value)
        if not found:
            raise InvalidError(f"the condition on “{name}” needs a value")
        if row.test in conditions.setdefault(name, {}):
            raise InvalidError(f"“{name}” has the same test twice: put its values in one row, apart by commas")
        conditions[name][row.test] = found if row.test in ("any", "not") else row.value
    return conditions


def _caps(rows: Mapping[int, CapRow]) -> dict[str, object]:
    caps = [(_one(row.attribute, "limit needs one attribute"), typed(row.most)) for row in _filled(rows)]
    if len(dict(caps)) < len(caps):
        raise InvalidError("an attribute has two limits: keep one")
    return dict(caps)


def _pins(rows: Mapping[int, PinRow]) -> list[Fields]:
    return [
        {"item_id": _one(row.item_id, "pin needs one item's id"), "position": typed(row.position or "1"), **_times(row)}
        for row in _filled(rows)
    ]


def _boosts(rows: Mapping[int, BoostRow]) -> list[Fields]:
    boosts = ({"filter": _filter(row.filter), "factor": typed(row.factor), **_times(row)} for row in rows.values())
    return [boost for boost in boosts if any(boost.values()) or boost["factor"] == 0]


_OF_ROWS: dict[str, Callable[[Any], Any]] = {"filter": _filter, "max_per": _caps, "pins": _pins, "boosts": _boosts}
