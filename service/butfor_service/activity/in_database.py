"""What the database knows of a batch's users, in one query for each question."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, select

from butfor.storage.batches import visible
from butfor.storage.changes import records_of
from butfor.storage.rows import driver, to_json
from butfor.storage.schema import events, user_changes
from butfor_service.activity.recent import KEPT_PER_USER, Recent

_LATEST = f"""
    SELECT timestamp, type, item_id FROM events
    WHERE user_id = asking.value AND timestamp > {{since}} AND item_id IS NOT NULL
      AND batch_id IS NULL AND coalesce(events.value, 0) >= 0 AND type IN (SELECT value FROM {{types}})
    ORDER BY timestamp DESC LIMIT {KEPT_PER_USER}"""
_RECENT = {
    "sqlite": f"""
        SELECT (SELECT json_group_array(json_array(timestamp, type, item_id))
                FROM ({_LATEST.format(since=":since", types="json_each(:types)")}))
        FROM json_each(:users) asking ORDER BY key""",
    "postgresql": f"""
        SELECT (SELECT coalesce(json_agg(json_build_array(timestamp, type, item_id)), '[]')::text
                FROM ({_LATEST.format(since="%(since)s", types="json_array_elements_text(%(types)s::json)")}) latest)
        FROM json_array_elements_text(%(users)s::json) WITH ORDINALITY asking
        ORDER BY ordinality""",
}
_SEEN = (
    select(*events.c["user_id", "type", "item_id"])
    .where(
        events.c.user_id.in_(bindparam("users", expanding=True)),
        events.c.item_id.is_not(None),
        events.c.type.in_(bindparam("types", expanding=True)),
        visible(events),
    )
    .distinct()
)


def read_recent(
    connection: Connection, user_ids: Sequence[str], types: Sequence[str], since: int
) -> list[list[Recent]]:
    asked = {"users": to_json(user_ids), "types": to_json(types), "since": since}
    rows = driver(connection).execute(_RECENT[connection.dialect.name], asked).fetchall()
    return [[Recent(*event) for event in orjson.loads(found)] for (found,) in rows]


def read_seen(
    connection: Connection, user_ids: Collection[str], types: Collection[str]
) -> dict[str, list[tuple[str, str]]]:
    """Each user's (type, item) pairs, however old."""
    found: dict[str, list[tuple[str, str]]] = {user_id: [] for user_id in user_ids}
    for user_id, type_, item_id in connection.execute(_SEEN, {"users": list(found), "types": list(types)}).all():
        found[user_id].append((type_, item_id))
    return found


def read_attributes(connection: Connection, user_ids: Collection[str]) -> dict[str, Mapping[str, Any]]:
    users = records_of(connection, user_changes, list(user_ids))
    return {user_id: record["attributes"] for user_id, record in users.items()}
