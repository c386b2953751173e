"""Records of items and users, and the JSON merge patches (RFC 7386) that change them."""

from typing import Any

Record = dict[str, Any]  # any of `available`, `value` and `attributes`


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
