"""The rule `include`, which returns some attributes with each item of a list.

They are read from the database, since a catalogue in memory has only their hashes.
"""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import records_of
from butfor.database.schema import item_changes
from butfor.ids import UNKNOWN
from butfor.policy.filters import VALUE, means_value

Included = dict[str, Any]  # one item's attributes by name, without those that the item lacks


def read_included(connection: Connection, item_ids: Sequence[str], names: Sequence[str]) -> list[Included]:
    """Read the named attributes of each item as they are stored now. An unknown item has none.

    An item's `value` is no attribute, and is added by `with_values`.
    """
    records = records_of(connection, item_changes, item_ids)
    included = []
    for item_id in item_ids:
        attributes = records[item_id]["attributes"] if item_id in records else {}
        included.append({name: attributes[name] for name in names if name in attributes})
    return included


def with_values(
    included: list[Included], indices: Sequence[int], *, names: Sequence[str], catalogue: Catalogue
) -> list[Included]:
    """Return items' included attributes with each item's `value` added, if `names` asks for it and the item has one.

    `indices` are the same items' indices in the catalogue, or UNKNOWN. The given dicts are not changed.
    """
    if VALUE not in names or not means_value(catalogue, VALUE):
        return included
    values = catalogue.values.data
    completed = []
    for attributes, index in zip(included, indices, strict=True):
        has_value = index != UNKNOWN and not math.isnan(values[index])
        completed.append(attributes | {VALUE: values[index]} if has_value else attributes)
    return completed
