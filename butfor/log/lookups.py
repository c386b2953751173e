"""What the service looks up in the log while a caller waits, in one query for a whole batch of users."""

from collections.abc import Collection, Sequence

import orjson
from sqlalchemy import bindparam, select

from butfor.database.rows import Row, driver, to_json
from butfor.errors import NotFoundError
from butfor.log.bound import BoundConnection
from butfor.log.event import Event
from butfor.log.views import events, recommendations

# Written out, since SQLAlchemy's work on a statement would cost a request as much as the database's.
# It is the view `events`, narrowed to feedback.
_LATEST = """
    SELECT timestamp, type, item_id, order_id FROM events
    WHERE user_id = asking.value AND timestamp > {since} AND (timestamp <= {until} OR received_at <= {until})
      AND item_id IS NOT NULL AND batch_id IS NULL AND coalesce(events.value, 0) >= 0
      AND type IN (SELECT value FROM {types})
    ORDER BY timestamp DESC LIMIT {length}"""
_ON_SQLITE = _LATEST.format(since=":since", until=":until", length=":length", types="json_each(:types)")
_ON_POSTGRES = _LATEST.format(
    since="%(since)s", until="%(until)s", length="%(length)s", types="json_array_elements_text(%(types)s::json)"
)
_HISTORIES = {
    "sqlite": f"""
        SELECT (SELECT json_group_array(json_array(timestamp, type, item_id, order_id)) FROM ({_ON_SQLITE}))
        FROM json_each(:users) asking ORDER BY key""",
    "postgresql": f"""
        SELECT (SELECT coalesce(json_agg(json_build_array(timestamp, type, item_id, order_id)), '[]')::text
                FROM ({_ON_POSTGRES}) latest)
        FROM json_array_elements_text(%(users)s::json) WITH ORDINALITY asking ORDER BY ordinality""",
}
_SEEN = (
    select(*events.c["user_id", "type", "item_id"])
    .where(
        events.c.user_id.in_(bindparam("users", expanding=True)),
        events.c.item_id.is_not(None),
        events.c.type.in_(bindparam("types", expanding=True)),
    )
    .distinct()
)


def read_histories(
    log: BoundConnection, user_ids: Sequence[str], types: Sequence[str], since: int, length: int
) -> list[list[Event]]:
    """Each user's latest `length` feedback events of these types that are dated after `since`, oldest first."""
    asked = {"users": to_json(user_ids), "types": to_json(types), "since": since, "until": log.until, "length": length}
    rows = driver(log.connection).execute(_HISTORIES[log.connection.dialect.name], asked).fetchall()
    histories = ((Event(*event) for event in orjson.loads(found)) for (found,) in rows)
    return [sorted(history, key=lambda event: (event.timestamp, event.item_id)) for history in histories]


def read_seen(
    log: BoundConnection, user_ids: Collection[str], types: Collection[str]
) -> dict[str, list[tuple[str, str]]]:
    """Each user's (type, item) pairs, however old, and imported ones too."""
    found: dict[str, list[tuple[str, str]]] = {user_id: [] for user_id in user_ids}
    for user_id, type_, item_id in log.execute(_SEEN, users=list(found), types=list(types)).all():
        found[user_id].append((type_, item_id))
    return found


def read_recommendation(log: BoundConnection, recommendation_id: str) -> Row:
    """One recommendation's row."""
    query = select(recommendations).where(recommendations.c.recommendation_id == recommendation_id)
    if (row := log.execute(query).mappings().first()) is None:
        raise NotFoundError(f"there is no recommendation {recommendation_id}")
    return dict(row)
