"""Records of items and users, and the JSON merge patches (RFC 7386) that change them."""

from typing import Any

Record = dict[str, Any]  # a record or a patch, with any of the keys `available`, `value`, `blocked` and `attributes`

Change = tuple[str, Record | None]  # an id and its patch, or None to remove its record


def merge_patches(first: Record, second: Record) -> Record:
    """Combine two patches into one that has the same effect as applying the first and then the second.

    Attributes that are null stay in the result, since they still have to remove a record's values.
    """
    attributes = first.get("attributes", {}) | second.get("attributes", {})
    return first | second | {"attributes": attributes}


def apply_patch(record: Record | None, patch: Record) -> Record:
    """Return a copy of the record with the patch applied. None stands for a record that does not exist yet."""
    record = merge_patches(record or {"available": True, "value": None}, patch)
    record["attributes"] = {name: value for name, value in record["attributes"].items() if value is not None}
    return record


def diff_records(before: Record | None, after: Record) -> Record:
    """Return the smallest patch that turns the record `before` into `after`, which is empty if they are equal.

    A field that a record lacks counts as having its default, and None as a record with only defaults.
    """
    before = _with_defaults(before)
    after = _with_defaults(after)
    old_attributes = before.pop("attributes")
    new_attributes = after.pop("attributes")
    patch = {name: value for name, value in after.items() if before[name] != value}
    changed_attributes = {
        name: new_attributes.get(name)
        for name in old_attributes | new_attributes
        if old_attributes.get(name) != new_attributes.get(name)
    }
    if changed_attributes:
        patch["attributes"] = changed_attributes
    return patch


def _with_defaults(record: Record | None) -> Record:
    return {"available": True, "value": None, "blocked": False, "attributes": {}} | (record or {})
