"""The log's tables as every reader must see them. A rule about which rows count belongs here.

Each view holds the rows that had happened by the parameter `until`, which a reader binds,
less those of imports that are unfinished or taken back. A row that is dated ahead, by a fast clock,
had happened when it arrived; if it is ahead by more than CLOCK_SLACK, that is its `timestamp` too.
"""

from collections.abc import Iterable, Sequence

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Subquery,
    Table,
    bindparam,
    case,
    func,
    select,
)

from butfor.database.changesets import HIDDEN, UNDOING
from butfor.database.schema import changesets
from butfor.log import tables
from butfor.log.history import CLOCK_SLACK

UNTIL = bindparam("until", type_=BigInteger)
# `_visible`, for SQL on the events that is written out.
PUBLISHED = f"""(batch_id IS NULL OR EXISTS (
    SELECT 1 FROM batches WHERE id = batch_id AND revision IS NOT NULL AND kind <> '{UNDOING}'))"""
_IN_HISTORIES = "event_id, timestamp, received_at, user_id, type, item_id, value, order_id, batch_id, by_webhook"


def _visible(table: Table) -> ColumnElement[bool]:
    return func.coalesce(table.c.batch_id, 0).not_in(select(changesets.c.id).where(HIDDEN))


def imported_since(view: FromClause, instant: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Whether a row came in an import that finished after this instant."""
    return view.c.batch_id.in_(select(changesets.c.id).where(changesets.c.published_at > instant))


def _events(table: Table) -> Subquery:
    happened = (table.c.timestamp <= UNTIL) | (table.c.received_at <= UNTIL)
    ahead = table.c.timestamp > table.c.received_at + CLOCK_SLACK
    times = (
        case((ahead, table.c.received_at), else_=table.c.timestamp).label("timestamp"),
        table.c.timestamp.label("sent_time"),
    )
    # Each import's number, 0 for feedback, or -1 for the webhook.
    origin = func.coalesce(table.c.batch_id, case((table.c.by_webhook, -1), else_=0)).label("origin")
    others = (column for column in table.c if column.name != "timestamp")
    return select(*others, *times, origin).where(happened, _visible(table)).subquery()


def _imported_impressions(table: Table) -> Subquery:
    happened = table.c.timestamp.is_(None) | (table.c.timestamp <= UNTIL) | ~imported_since(table, UNTIL)
    return select(table).where(happened, _visible(table)).subquery()


def _recommendations(table: Table) -> Subquery:
    return select(table, table.c.pooled.label("within_candidates")).where(table.c.timestamp <= UNTIL).subquery()


def _links(table: Table) -> Subquery:
    """One that was imported is known from its own time, and any other from its arrival."""
    known_at = case((table.c.batch_id.is_(None), table.c.received_at), else_=table.c.timestamp)
    return select(table, known_at.label("known_at")).where(table.c.person_id.is_not(None), known_at <= UNTIL).subquery()


events = _events(tables.events)
archived_events = _events(tables.archived_events)  # what the database has kept of them
links = _links(tables.links)
imported_impressions = _imported_impressions(tables.imported_impressions)
recommendations = _recommendations(tables.recommendations)
enrolments = select(tables.enrolments).where(tables.enrolments.c.enrolled_at <= UNTIL).subquery()


def dated(since: int | ColumnElement[int], until: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Events of this period, ends included. The indexes are on `sent_time`, which is never before `timestamp`."""
    return (events.c.sent_time >= since) & events.c.timestamp.between(since, until)


def typed_as(types: Iterable[str]) -> ColumnElement[bool]:
    """Events of these types, whatever the case."""
    return func.lower(events.c.type).in_(spellings(types))


def newest_events(dialect: str, id_: str, most: object, where: str = "true", *, archived: bool = True) -> str:
    """SQL for so many of one id's stored events, perhaps `archived` ones too, newest first. It reads no more.

    Postgres plans for the average id, and might sort all of a bot's events, or walk everybody's by time. A limit that
    it cannot see makes it favour an index's order, and only the index by user gives this order for an array.
    """
    parts = [f"SELECT {_IN_HISTORIES} FROM {table}" for table in ("events", "archived_events")[: 1 + archived]]
    if dialect == "sqlite":
        theirs = " UNION ALL ".join(f"{part} WHERE user_id = {id_} AND {where}" for part in parts)
        return f"{theirs} ORDER BY timestamp DESC LIMIT {most}"
    theirs = f"({' UNION ALL '.join(parts)}) events WHERE user_id = ANY (ARRAY[{id_}]) AND {where}"
    return f"SELECT * FROM {theirs} ORDER BY user_id DESC, timestamp DESC LIMIT (SELECT {most})"


def spellings(types: Iterable[str]) -> list[str]:
    """What a database's `lower` may make of these types. SQLite's leaves letters outside ASCII as they are."""
    cases = {case for each in types for case in (each, each.lower(), each.upper(), each.capitalize(), each.title())}
    return sorted({case.encode().lower().decode() for case in cases})


def of_types(types: Sequence[str]) -> ColumnElement[bool]:
    """Events of these types, less the refunds."""
    return typed_as(types) & (func.coalesce(events.c.value, 0) >= 0)


def refunds() -> ColumnElement[bool]:
    """Events of any type with a negative value."""
    return events.c.value < 0


def window(default: int) -> ColumnElement[int]:
    """A recommendation's attribution window: its placement's, or else this."""
    return func.coalesce(recommendations.c.attribution_window, default)
