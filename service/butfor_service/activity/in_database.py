"""What the database knows of a batch's users, in one query for each question."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, func, select

from butfor.storage.batches import visible
from butfor.storage.changes import read_users
from butfor.storage.schema import events, user_changes
from butfor_service.activity.recent import KEPT_PER_USER, Recent

_THEIRS = events.c.user_id.in_(bindparam("users", expanding=True)) & events.c.item_id.is_not(None)
_NEWEST = (
    select(
        *events.c["user_id", "timestamp", "type", "item_id"],
        func.row_number()
        .over(partition_by=events.c.user_id, order_by=events.c.timestamp.desc())
        .label("age"),
    )
    .where(_THEIRS, events.c.timestamp > bindparam("since"))
    .where(events.c.batch_id.is_(None), func.coalesce(events.c.value, 0) >= 0)
    .subquery()
)
_RECENT = select(*_NEWEST.c["user_id", "timestamp", "type", "item_id"]).where(
    _NEWEST.c.age <= KEPT_PER_USER
)
_SEEN = (
    select(*events.c["user_id", "type", "item_id"])
    .where(_THEIRS, events.c.type.in_(bindparam("types", expanding=True)), visible(events))
    .distinct()
)


def read_recent(connection: Connection, user_ids: Sequence[str], since: int) -> list[list[Recent]]:
    found: dict[str, list[Recent]] = {user_id: [] for user_id in user_ids}
    for user_id, *event in connection.execute(
        _RECENT, {"users": list(found), "since": since}
    ).all():
        found[user_id].append(Recent(*event))
    return [found[user_id] for user_id in user_ids]


def read_seen(
    connection: Connection, user_ids: Collection[str], types: Collection[str]
) -> dict[str, list[tuple[str, str]]]:
    """Each user's (type, item) pairs, however old."""
    found: dict[str, list[tuple[str, str]]] = {user_id: [] for user_id in user_ids}
    for user_id, type_, item_id in connection.execute(
        _SEEN, {"users": list(found), "types": list(types)}
    ).all():
        found[user_id].append((type_, item_id))
    return found


def read_attributes(
    connection: Connection, user_ids: Collection[str]
) -> dict[str, Mapping[str, Any]]:
    users = read_users(connection, user_changes.c.user_id.in_(user_ids))
    return {user_id: record["attributes"] for user_id, record in users.items()}
