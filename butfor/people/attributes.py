"""Users' attributes: as they stand now, and as they have changed."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, select

from butfor.catalogue.changes import CHUNK, all_records, records_of
from butfor.catalogue.patches import Record
from butfor.database.schema import changesets, user_changes

UserAttributes = Mapping[str, Mapping[str, Any]]  # by user id


def read_user_attributes(connection: Connection, user_ids: Collection[str] | None = None) -> UserAttributes:
    """Of those of these users who have a record, or of everyone."""
    if user_ids is None:
        records: Iterable[tuple[str, Record]] = all_records(connection, user_changes)
    else:
        records = records_of(connection, user_changes, list(user_ids)).items()
    return {user_id: record["attributes"] for user_id, record in records}


def attributes_of_person(attributes: UserAttributes, ids: Sequence[str]) -> Mapping[str, Any]:
    """Those of all their ids. Where two differ, the earlier in `ids` wins."""
    return {name: value for id_ in reversed(ids) for name, value in attributes.get(id_, {}).items()}


def read_attribute_changes(connection: Connection, names: Collection[str]) -> Iterator[tuple[str, int, str, Any]]:
    """Whose, when, which and to what, for each change to one of these attributes, oldest first. None removes it."""
    query = select(user_changes.c.user_id, changesets.c.published_at, user_changes.c.patch)
    query = query.join(changesets, changesets.c.id == user_changes.c.batch_id).where(changesets.c.revision.is_not(None))
    query = query.order_by(changesets.c.revision, user_changes.c.line)
    with connection.execute(query, execution_options={"yield_per": CHUNK}) as result:
        for user_id, at, patch in result:
            changed = orjson.loads(patch).get("attributes", {})
            yield from ((user_id, at, name, changed[name]) for name in names if name in changed)
