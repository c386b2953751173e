"""What the service looks up in the log while a caller waits, in one query for a whole batch of people."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, func, select

from butfor.database.changesets import UNDONE
from butfor.database.rows import Row, among, look_up, to_json
from butfor.database.schema import changesets
from butfor.errors import NotFoundError
from butfor.log.bound import BoundConnection
from butfor.log.event import FEEDBACK, IMPORT, WEBHOOK, Event
from butfor.log.history import CLOCK_SLACK, HISTORY_DEPTH, HISTORY_LENGTH, LASTING, HistoryTypes
from butfor.log.person import Person
from butfor.log.tables import IMPORTED
from butfor.log.views import PUBLISHED, events, links, newest_events, recommendations, spellings

# Written out, since SQLAlchemy's work on a statement would cost a request as much as the database's. It is the views
# `events`, whose columns are `Event`'s, and `links`.
_COUNTS = f"(item_id IS NOT NULL OR events.value < 0) AND lower(type) <> 'rendered' AND {PUBLISHED}"
_COLUMNS = f"""
    CASE WHEN timestamp > received_at + {CLOCK_SLACK} THEN received_at ELSE timestamp END AS happened_at,
    type, coalesce(item_id, '') AS item_id, order_id, events.value, received_at,
    CASE WHEN batch_id IS NOT NULL THEN {IMPORT} WHEN by_webhook THEN {WEBHOOK} ELSE {FEEDBACK} END AS origin,
    event_id"""


def _events(dialect: str, lasting_types: str) -> str:
    """The latest, those that are dated ahead, so that they crowd out no others, and the lasting ones from before. Each
    part looks at no more than HISTORY_DEPTH events."""

    def theirs(when: str) -> str:
        return f"FROM ({newest_events(dialect, 'asking.user_id', HISTORY_DEPTH, when)}) events WHERE {_COUNTS}"

    past = theirs("timestamp <= asking.until")
    earlier = theirs(f"timestamp <= (SELECT timestamp {past} LIMIT 1 OFFSET {HISTORY_LENGTH})")
    parts = (
        f"{past} LIMIT {HISTORY_LENGTH}",
        f"{theirs('timestamp > asking.until')} AND received_at <= asking.until LIMIT {HISTORY_LENGTH}",
        f"{earlier} AND lower(type) IN (SELECT value FROM {lasting_types}) LIMIT {LASTING}",
    )
    return " UNION ALL ".join(f"SELECT * FROM (SELECT {_COLUMNS} {part}) latest" for part in parts)


_EVENT = "happened_at, type, item_id, order_id, value, received_at, origin, event_id"
_HOLDS = "person_id IS NOT NULL AND CASE WHEN batch_id IS NULL THEN received_at ELSE timestamp END <= sent.until"
_OWN_ID = f"coalesce((SELECT person_id FROM links WHERE anonymous_id = sent.id AND {_HOLDS}), sent.id)"
_HAS_EVENTS = {  # most cookies have none
    "sqlite": "EXISTS (SELECT 1 FROM events WHERE user_id = asking.user_id)",
    "postgresql": f"EXISTS ({newest_events('postgresql', 'asking.user_id', 1)})",
}
_ENROLMENTS = "FROM enrolments WHERE user_id = asking.user_id"
# A row for each id of each person: whose it is, the id, its link, its enrolments and its events.
_PEOPLE = {
    "sqlite": f"""
        WITH sent AS (SELECT key, json_extract(value, '$[0]') AS id, json_extract(value, '$[1]') AS until
                      FROM json_each(:asking)),
             own AS MATERIALIZED (SELECT key, until, {_OWN_ID} AS id FROM sent)
        SELECT key, user_id, asked_at,
               (SELECT nullif(json_group_array(json_array(experiment, enrolled_at, arm)), '[]') {_ENROLMENTS}),
               CASE WHEN {_HAS_EVENTS["sqlite"]} THEN (
                   SELECT json_group_array(json_array({_EVENT}))
                   FROM ({_events("sqlite", "json_each(:types)")})) ELSE '[]' END
        FROM (SELECT key, until, id AS user_id, 0 AS arrived, 0 AS made, 0 AS asked_at FROM own
              UNION ALL
              SELECT key, until, anonymous_id, received_at, timestamp, asked_at
              FROM own sent CROSS JOIN links ON person_id = sent.id AND {_HOLDS}) asking
        ORDER BY key, arrived, made, user_id""",
    "postgresql": f"""
        SELECT key, user_id, asked_at,
               (SELECT json_agg(json_build_array(experiment, enrolled_at, arm))::text {_ENROLMENTS}),
               (SELECT coalesce(json_agg(json_build_array({_EVENT})), '[]')::text
                FROM ({_events("postgresql", "json_array_elements_text(%(types)s::json)")}) found
                WHERE {_HAS_EVENTS["postgresql"]})
        FROM (SELECT key, until, {_OWN_ID} AS id
              FROM (SELECT ordinality - 1 AS key, value ->> 0 AS id, (value ->> 1)::bigint AS until
                    FROM json_array_elements(%(asking)s::json) WITH ORDINALITY) sent OFFSET 0) sent,
             LATERAL (SELECT sent.id AS user_id, sent.until, 0 AS arrived, 0 AS made, 0::bigint AS asked_at
                      UNION ALL
                      SELECT anonymous_id, sent.until, received_at, timestamp, asked_at
                      FROM links WHERE person_id = sent.id AND {_HOLDS} OFFSET 0) asking
        ORDER BY key, arrived, made, user_id COLLATE "C\"""",
}


class Stored(NamedTuple):
    """What the database has of a person."""

    person: Person
    events: Sequence[str]  # for each of their ids, those that a history is made of, as JSON for `parse_events`


def read_people(connection: Connection, asking: Sequence[tuple[str, int]], types: HistoryTypes) -> list[Stored]:
    """For each id and instant, the person whose id it was then known to be."""
    asked = {"asking": to_json(asking), "types": to_json(spellings(types.lasting))}
    rows = look_up(connection, _PEOPLE, asked)
    return [_stored(*zip(*theirs, strict=True)) for _, theirs in groupby(rows, itemgetter(0))]


def _stored(
    _: object, ids: Sequence[str], asked_at: Sequence[int], enrolled: Sequence[str], events: Sequence[str]
) -> Stored:
    if not any(enrolled):
        return Stored(Person(ids, asked_at), events)
    enrolments = (
        (name, (at, id_, arm))
        for id_, theirs in zip(ids, enrolled, strict=True)
        for name, at, arm in orjson.loads(theirs or "[]")
    )
    return Stored(Person(ids, asked_at, dict(sorted(enrolments, reverse=True))), events)


def parse_events(events_json: str | bytes) -> Iterator[Event]:
    """From a JSON array that has each event as an array."""
    return map(Event._make, orjson.loads(events_json))


def read_imports_revision(connection: Connection, since: int = 0) -> int:
    """The revision at which a log was last imported or taken back, or `since` if that is later."""
    of_logs = changesets.c.kind.in_([*IMPORTED, "links", UNDONE]) & (changesets.c.revision > since)
    return int(connection.scalar(select(func.max(changesets.c.revision)).where(of_logs)) or since)


def read_recommendation(log: BoundConnection, recommendation_id: str) -> Row:
    """One recommendation's row."""
    query = select(recommendations).where(recommendations.c.recommendation_id == recommendation_id)
    if (row := log.execute(query).mappings().first()) is None:
        raise NotFoundError(f"there is no recommendation {recommendation_id}")
    return dict(row)


def read_campaign(log: BoundConnection, campaign: str, user_ids: Sequence[str]) -> dict[str, Row]:
    """The row that each of these ids has in a campaign, for those that have one."""
    theirs = among(log.connection, recommendations.c.user_id, user_ids)
    rows = log.execute(select(recommendations).where(theirs, recommendations.c.campaign == campaign)).mappings()
    return {row["user_id"]: dict(row) for row in rows}


def read_activity(log: BoundConnection, ids: Sequence[str], most: int) -> tuple[list[Row], list[Row]]:
    """The links of the person who has these ids, oldest first; and their latest events of any kind, newest first."""
    of_links = select(*links.c["anonymous_id", "user_id", "timestamp"]).where(links.c.anonymous_id.in_(ids))
    columns = "event_id", "timestamp", "user_id", "type", "item_id", "value", "order_id", "recommendation_id"
    latest = select(*events.c[columns]).where(events.c.user_id.in_(ids)).order_by(events.c.sent_time.desc()).limit(most)
    found = (log.execute(query).mappings() for query in (of_links.order_by(links.c.timestamp), latest))
    linked, done = (list[Row](map(dict, rows)) for rows in found)
    return linked, done


def has_been_served(log: BoundConnection, user_id: str) -> bool:
    """Whether this id has a recommendation."""
    return bool(log.execute(select(select(1).where(recommendations.c.user_id == user_id).exists())).scalar())
