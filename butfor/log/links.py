"""Making and undoing the links that join an anonymous id to a user.

Whether a link holds is decided as it is stored, so a reader finds a person in one step. An anonymous id stays with its
first user, and an id that has been sent as a `user_id` beside another is never linked to anyone. So a shared computer
never joins two customers.
"""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, Update, delete, func, select, update

from butfor.database.database import Database
from butfor.database.locks import lock_until_commit
from butfor.database.rows import Row, among, driver_connection, insert_rows, to_json
from butfor.log.person import MAX_LINKS
from butfor.log.tables import archived_events, events, links
from butfor.times import NEVER, now

LINKS_AT_ONCE = 2000  # the most in one transaction of a long job, as a visitor who logs in waits for that transaction

_LOCK = "links"
_HOLDS = links.c.person_id.is_not(None)
_REPLACE_PAIR = "(anonymous_id, user_id) DO UPDATE SET " + ", ".join(
    f'"{name}" = excluded."{name}"' for name in ("timestamp", "received_at", "batch_id", "person_id", "asked_at")
)

# These statements are written out, as a visitor waits for them, and SQLAlchemy's work would cost more than the
# database's. `_fetch` puts a test for membership of a list in place of `{guests}` and `{users}`.
_IS_MEMBER = {
    "sqlite": "IN (SELECT value FROM json_each(:{}))",
    "postgresql": "= ANY (ARRAY (SELECT json_array_elements_text(%({})s::json)))",
}
_RELATED_PAIRS = """
    SELECT anonymous_id, user_id, person_id, undone_at FROM links
    WHERE anonymous_id {guests} OR anonymous_id {users} OR user_id {guests} OR person_id {users}
    UNION SELECT sibling.anonymous_id, sibling.user_id, sibling.person_id, sibling.undone_at
    FROM links JOIN links sibling ON sibling.person_id = links.person_id WHERE links.anonymous_id {users}"""
_RUNNING_SINCE = "SELECT min(started_at) FROM experiments WHERE stopped_at IS NULL"
_LAST_REQUESTS = """
    SELECT user_id, max(timestamp) FROM recommendations WHERE user_id {{guests}} AND timestamp > {since:d}
    GROUP BY user_id"""


class _StoredPair(NamedTuple):
    """Two ids that were sent together. They are linked if there is a `person_id`."""

    anonymous_id: str
    user_id: str
    person_id: str | None
    undone_at: int | None


def link_row(anonymous_id: str, user_id: str, timestamp: int, received_at: int) -> Row:
    """Return the row for `add_links` of two ids that were sent together. It is dated no later than its arrival."""
    return {
        "anonymous_id": anonymous_id,
        "user_id": user_id,
        "timestamp": min(timestamp, received_at),
        "received_at": received_at,
    }


def add_links(connection: Connection, sent: Sequence[Row]) -> int:
    """Store pairs of ids that were sent together, and return how many of them became new links.

    A link joins an anonymous id to a user, so that both count as one person. The rows are those of `link_row`, and the
    oldest is decided first. A row that is marked `undated` does not bring back a link that was undone. Pairs that are
    stored already change nothing, and take no lock.
    """
    if not (sent and _new_pairs(connection, sent)):
        return 0
    lock_until_commit(connection, _LOCK)
    rows = _new_pairs(connection, sent)  # again, since another writer may have come first
    linked_guests = [row["anonymous_id"] for row in rows if row["person_id"]]
    asked_at = _last_requests_without_archive(connection, linked_guests)
    rows = [{**row, "asked_at": asked_at.get(row["anonymous_id"], 0)} for row in rows]
    insert_rows(connection, links, rows, on_conflict=_REPLACE_PAIR)
    return sum(row["person_id"] is not None for row in rows)


def _new_pairs(connection: Connection, sent: Sequence[Row]) -> list[Row]:
    """Return the sent rows that change what is stored, each with its `person_id`, which is None unless it holds."""
    guests = [row["anonymous_id"] for row in sent]
    users = [row["user_id"] for row in sent]
    stored = list(map(_StoredPair._make, _fetch(connection, _RELATED_PAIRS, guests=guests, users=users)))

    undone_at = {(pair.anonymous_id, pair.user_id): pair.undone_at or NEVER for pair in stored}
    person_of: dict[str, str] = {pair.anonymous_id: pair.person_id for pair in stored if pair.person_id}
    link_counts = Counter(person_of.values())
    customers = {pair.user_id for pair in stored}

    new_rows: dict[tuple[str, str], Row] = {}
    for row in sorted(sent, key=itemgetter("timestamp")):
        guest = row["anonymous_id"]
        user_id = row["user_id"]
        ids = guest, user_id
        made_at = 0 if row.get("undated") else row["timestamp"]
        if ids in new_rows or guest == user_id or made_at <= undone_at.get(ids, NEVER):
            continue
        person_id = person_of.get(user_id) or str(user_id)
        holds = guest not in person_of and guest not in customers and link_counts[person_id] < MAX_LINKS
        if holds:
            person_of[guest] = person_id
            link_counts[person_id] += 1
        is_stored = ids in undone_at
        if holds or not is_stored:
            new_rows[ids] = {**row, "person_id": person_id if holds else None}
        customers.add(user_id)
    return list(new_rows.values())


def _last_requests_without_archive(connection: Connection, guests: Sequence[str]) -> dict[str, int]:
    """Return when each of these ids last asked for a list, for those that have since a running experiment's start.

    Earlier requests do not matter, which spares the partitions of all earlier days.
    """
    [(since,)] = _fetch(connection, _RUNNING_SINCE)
    if since is None:
        return {}
    return dict(_fetch(connection, _LAST_REQUESTS.format(since=since), guests=guests))


def _fetch(connection: Connection, statement: str, **lists: Sequence[str]) -> list[Any]:
    """Return the rows of a written-out statement, in which each `{name}` tests for membership of one of these lists."""
    is_member = _IS_MEMBER[connection.dialect.name]
    sql = statement.format(**{name: is_member.format(name) for name in lists})
    return list(driver_connection(connection).execute(sql, {name: to_json(ids) for name, ids in lists.items()}))


def ids_of_person(connection: Connection, id_: str) -> list[str]:
    """Return all the ids of the person who has this id, their own first. An id with no links gives only itself.

    A person's own id is the user id that their other ids are linked to.
    """
    own_id = connection.scalar(select(links.c.person_id).where(links.c.anonymous_id == id_, _HOLDS)) or id_
    return [own_id, *connection.scalars(select(links.c.anonymous_id).filter_by(person_id=own_id))]


def undo_link(connection: Connection, anonymous_id: str) -> list[str]:
    """Part an anonymous id from its person, until the two are sent together again.

    Returns all the ids that the person had before, or an empty list if the id was linked to no one.
    """
    lock_until_commit(connection, _LOCK)
    ids = ids_of_person(connection, anonymous_id)
    own_id = ids[0]
    if own_id == anonymous_id:
        return []
    link = update(links).where(links.c.anonymous_id == anonymous_id, _HOLDS)
    connection.execute(link.values(person_id=None, undone_at=now()))
    _mend_chains(connection, [own_id])
    return ids


def delete_links_of(connection: Connection, id_: str) -> list[str]:
    """Delete every link, holding or not, that names any id of the person who has this id, and return all those ids."""
    lock_until_commit(connection, _LOCK)
    ids = ids_of_person(connection, id_)
    connection.execute(delete(links).where(links.c.anonymous_id.in_(ids) | links.c.user_id.in_(ids)))
    return ids


def delete_imported_links(database: Database, changeset_id: int) -> None:
    """Delete the links that one import made.

    A link is kept if an event from outside this import has the same two ids. It then belongs to that event's import, or
    to none if the event came live.
    """
    is_from_import = links.c.batch_id == changeset_id
    with database.read() as connection:
        guests = connection.scalars(select(links.c.anonymous_id).where(is_from_import)).all()
    for start in range(0, len(guests), LINKS_AT_ONCE):
        with database.write_chunk() as connection:
            lock_until_commit(connection, _LOCK)
            in_chunk = is_from_import & among(connection, links.c.anonymous_id, guests[start : start + LINKS_AT_ONCE])
            for table in archived_events, events:
                connection.execute(_pass_to_other_origin(table, changeset_id, in_chunk))
            people = connection.scalars(delete(links).where(in_chunk).returning(links.c.person_id))
            _mend_chains(connection, [person_id for person_id in people if person_id])


def _pass_to_other_origin(event_table: Table, changeset_id: int, where: ColumnElement[bool]) -> Update:
    """Return an update that gives links the origin of the first event, from outside this import, that carries them."""
    other_origins = select(event_table.c.batch_id).where(
        event_table.c.user_id == links.c.user_id,
        event_table.c.anonymous_id == links.c.anonymous_id,
        event_table.c.batch_id.is_distinct_from(changeset_id),
    )
    first_origin = other_origins.order_by(event_table.c.received_at).limit(1).scalar_subquery()
    return update(links).where(where, other_origins.exists()).values(batch_id=first_origin)


def _mend_chains(connection: Connection, people: Sequence[str]) -> None:
    """Correct the `person_id` of the links that led to one of these people through a link that is now gone.

    If A is linked to B, and B has been parted from a person, then A belongs with B and no longer to that person.
    """
    parent = links.alias()
    person_of_parent = select(parent.c.person_id).where(
        parent.c.anonymous_id == links.c.user_id, parent.c.person_id.is_not(None)
    )
    right_person = func.coalesce(person_of_parent.scalar_subquery(), links.c.user_id)
    has_wrong_person = among(connection, links.c.person_id, people) & (links.c.person_id != right_person)
    while connection.execute(update(links).where(has_wrong_person).values(person_id=right_person)).rowcount:
        pass  # each round goes one step down each chain
