"""`include`: the attributes that go with each item of a list. A catalogue in memory has only their hashes."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Connection

from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import records_of
from butfor.database.schema import item_changes
from butfor.ids import UNKNOWN
from butfor.policy.filters import VALUE, means_value

Included = dict[str, Any]  # of one item; it lacks those that the item does


def read_included(connection: Connection, item_ids: Sequence[str], names: Sequence[str]) -> list[Included]:
    """For each item, as it is stored now, but for its value."""
    records = records_of(connection, item_changes, item_ids)
    found: Iterator[Included] = (records[id_]["attributes"] if id_ in records else {} for id_ in item_ids)
    return [{name: each[name] for name in names if name in each} for each in found]


def with_values(
    included: list[Included], indices: Sequence[int], names: Sequence[str], catalogue: Catalogue
) -> list[Included]:
    """With each item's `value` too, if that is among the names."""
    if VALUE not in names or not means_value(catalogue, VALUE):
        return included
    values = (math.nan if index == UNKNOWN else catalogue.values.data[index] for index in indices)
    return [each if math.isnan(value) else each | {VALUE: value} for each, value in zip(included, values, strict=True)]
