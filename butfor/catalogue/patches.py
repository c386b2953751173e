"""Records of items and users, and the JSON merge patches (RFC 7386) that change them."""

from typing import Any

Record = dict[str, Any]  # any of `available`, `value`, `blocked` and `attributes`


Change = tuple[str, Record | None]  # an id and its patch; None removes it


def merged(record: Record, patch: Record) -> Record:
    """One patch that does what these two do in turn. Nulls stay, as they still have work to do."""
    attributes = record.get("attributes", {}) | patch.get("attributes", {})
    return record | patch | {"attributes": attributes}


def applied(record: Record | None, patch: Record) -> Record:
    """The record after a patch. None stands for a record that does not exist yet."""
    record = merged(record or {"available": True, "value": None}, patch)
    record["attributes"] = {k: v for k, v in record["attributes"].items() if v is not None}
    return record


def difference(before: Record | None, after: Record) -> Record:
    """The least patch that makes one record the other. It is empty if they are equal."""
    before, after = _whole(before), _whole(after)
    old, new = before.pop("attributes"), after.pop("attributes")
    patch = {name: value for name, value in after.items() if before[name] != value}
    attributes = {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
    return patch | {"attributes": attributes} if attributes else patch


def _whole(record: Record | None) -> Record:
    return {"available": True, "value": None, "blocked": False, "attributes": {}} | (record or {})
