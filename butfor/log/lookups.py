"""What the service looks up in the log while a caller waits, in one query for a whole batch of users."""

from collections.abc import Collection, Iterator, Sequence

import orjson
from sqlalchemy import Connection, bindparam, func, select

from butfor.database.changesets import UNDOING, UNDONE
from butfor.database.rows import Row, driver, to_json
from butfor.database.schema import changesets
from butfor.errors import NotFoundError
from butfor.log.bound import BoundConnection
from butfor.log.event import Event
from butfor.log.history import CLOCK_SLACK, HISTORY_LENGTH, LASTING, HistoryTypes
from butfor.log.tables import IMPORTED
from butfor.log.views import events, recommendations, spellings

# Written out, since SQLAlchemy's work on a statement would cost a request as much as the database's. It is the view
# `events`, and its columns are `Event`'s.
_THEIRS = f"""
    FROM events
    WHERE user_id = asking.user_id AND (item_id IS NOT NULL OR events.value < 0) AND lower(type) <> 'rendered'
      AND (batch_id IS NULL OR EXISTS (
          SELECT 1 FROM batches WHERE id = batch_id AND revision IS NOT NULL AND kind <> '{UNDOING}'))"""
_LATEST = f"""
    SELECT * FROM (
        SELECT CASE WHEN timestamp > received_at + {CLOCK_SLACK} THEN received_at ELSE timestamp END AS happened_at,
               type, coalesce(item_id, '') AS item_id, order_id, events.value, received_at,
               batch_id IS NOT NULL AS imported, event_id
        {_THEIRS} AND {{}} ORDER BY timestamp DESC LIMIT {{}}) latest"""
_PAST, _AHEAD = "timestamp <= asking.until", "timestamp > asking.until AND received_at <= asking.until"
_EARLIER = f"""lower(type) IN (SELECT value FROM {{}})
    AND timestamp <= (SELECT timestamp {_THEIRS} AND {_PAST} ORDER BY timestamp DESC LIMIT 1 OFFSET {HISTORY_LENGTH})"""


def _events(lasting_types: str) -> str:
    """Those that are dated ahead are fetched apart, to crowd out no others."""
    parts = (_PAST, HISTORY_LENGTH), (_AHEAD, HISTORY_LENGTH), (_EARLIER.format(lasting_types), LASTING)
    return " UNION ALL ".join(_LATEST.format(*part) for part in parts)


_EVENT = "happened_at, type, item_id, order_id, value, received_at, imported, event_id"
_HISTORIES = {
    "sqlite": f"""
        SELECT (SELECT json_group_array(json_array({_EVENT})) FROM ({_events("json_each(:types)")}))
        FROM (SELECT key, json_extract(value, '$[0]') AS user_id, json_extract(value, '$[1]') AS until
              FROM json_each(:asking)) asking
        ORDER BY key""",
    "postgresql": f"""
        SELECT (SELECT coalesce(json_agg(json_build_array({_EVENT})), '[]')::text
                FROM ({_events("json_array_elements_text(%(types)s::json)")}) found)
        FROM (SELECT ordinality, value ->> 0 AS user_id, (value ->> 1)::bigint AS until
              FROM json_array_elements(%(asking)s::json) WITH ORDINALITY) asking
        ORDER BY ordinality""",
}
_SEEN = (
    select(*events.c["user_id", "type", "item_id"])
    .where(
        events.c.user_id.in_(bindparam("users", expanding=True)),
        events.c.item_id.is_not(None),
        func.lower(events.c.type).in_(bindparam("types", expanding=True)),
    )
    .distinct()
)


def read_latest_events(connection: Connection, asking: Sequence[tuple[str, int]], types: HistoryTypes) -> list[str]:
    """For each user and instant, the events that their history was then made of, as JSON for `parse_events`."""
    asked = {"asking": to_json(asking), "types": to_json(spellings(types.lasting))}
    found = driver(connection).execute(_HISTORIES[connection.dialect.name], asked)
    return [events_json for (events_json,) in found.fetchall()]


def parse_events(events_json: str | bytes) -> Iterator[Event]:
    """From a JSON array that has each event as an array."""
    return map(Event._make, orjson.loads(events_json))


def read_imports_revision(connection: Connection, since: int = 0) -> int:
    """The revision at which a log was last imported or taken back, or `since` if that is later."""
    of_logs = changesets.c.kind.in_([*IMPORTED, UNDONE]) & (changesets.c.revision > since)
    return int(connection.scalar(select(func.max(changesets.c.revision)).where(of_logs)) or since)


def read_seen(
    log: BoundConnection, user_ids: Collection[str], types: Collection[str]
) -> dict[str, list[tuple[str, str]]]:
    """Each user's (type, item) pairs, however old, and imported ones too."""
    found: dict[str, list[tuple[str, str]]] = {user_id: [] for user_id in user_ids}
    for user_id, type_, item_id in log.execute(_SEEN, users=list(found), types=spellings(types)).all():
        found[user_id].append((type_, item_id))
    return found


def read_recommendation(log: BoundConnection, recommendation_id: str) -> Row:
    """One recommendation's row."""
    query = select(recommendations).where(recommendations.c.recommendation_id == recommendation_id)
    if (row := log.execute(query).mappings().first()) is None:
        raise NotFoundError(f"there is no recommendation {recommendation_id}")
    return dict(row)
