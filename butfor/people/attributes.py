"""Users' attributes, as they stand now."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from sqlalchemy import Connection

from butfor.catalogue.changes import all_records, records_of
from butfor.catalogue.patches import Record
from butfor.database.schema import user_changes

UserAttributes = Mapping[str, Mapping[str, Any]]  # by user id


def read_user_attributes(connection: Connection, user_ids: Collection[str] | None = None) -> UserAttributes:
    """Of those of these users who have a record, or of everyone."""
    if user_ids is None:
        records: Iterable[tuple[str, Record]] = all_records(connection, user_changes)
    else:
        records = records_of(connection, user_changes, list(user_ids)).items()
    return {user_id: record["attributes"] for user_id, record in records}
