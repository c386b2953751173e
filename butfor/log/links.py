"""Making and undoing links. Whether one holds is decided as it is stored, so a reader finds a person in one step.

An anonymous id stays with its first user, and an id that has been sent as a `user_id` beside another is never linked
to anyone. So a shared computer never joins two customers.
"""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, Update, delete, func, select, update

from butfor.database.database import Database
from butfor.database.locks import lock_until_commit
from butfor.database.rows import Row, among, driver, insert_rows, to_json
from butfor.log.person import MAX_LINKS
from butfor.log.tables import archived_events, events, links
from butfor.times import NEVER, now

LINKS_AT_ONCE = 2000  # in a long job's transaction, as a visitor who logs in waits for it

_HOLDS = links.c.person_id.is_not(None)
_REPLACE = "(anonymous_id, user_id) DO UPDATE SET " + ", ".join(
    f'"{name}" = excluded."{name}"' for name in ("timestamp", "received_at", "batch_id", "person_id", "asked_at")
)

# Written out, as a visitor waits for them, and SQLAlchemy's work would cost more than the database's.
_MEMBERS = {
    "sqlite": "IN (SELECT value FROM json_each(:{}))",
    "postgresql": "= ANY (ARRAY (SELECT json_array_elements_text(%({})s::json)))",
}
_AROUND = """
    SELECT anonymous_id, user_id, person_id, undone_at FROM links
    WHERE anonymous_id {guests} OR anonymous_id {users} OR user_id {guests} OR person_id {users}
    UNION SELECT theirs.anonymous_id, theirs.user_id, theirs.person_id, theirs.undone_at
    FROM links JOIN links theirs ON theirs.person_id = links.person_id WHERE links.anonymous_id {users}"""
_RUNNING_SINCE = "SELECT min(started_at) FROM experiments WHERE stopped_at IS NULL"
_LAST_REQUESTS = """
    SELECT user_id, max(timestamp) FROM recommendations WHERE user_id {{guests}} AND timestamp > {since:d}
    GROUP BY user_id"""


class _Pair(NamedTuple):
    anonymous_id: str
    user_id: str
    person_id: str | None
    undone_at: int | None


def link_row(anonymous_id: str, user_id: str, timestamp: int, received_at: int) -> Row:
    """For a pair of ids that was sent together."""
    ids = {"anonymous_id": anonymous_id, "user_id": user_id}
    return ids | {"timestamp": min(timestamp, received_at), "received_at": received_at}


def add_links(connection: Connection, sent: Sequence[Row]) -> int:
    """Store these pairs, oldest first. Returns how many new links hold. Repeating a pair takes no lock.
    One that is `undated` does not bring back a link that was undone."""
    guests, users = ([row[name] for row in sent] for name in ("anonymous_id", "user_id"))
    if not (sent and _decided(sent, _around(connection, guests, users))):
        return 0
    lock_until_commit(connection, "links")
    rows = _decided(sent, _around(connection, guests, users))
    asked = _last_requests(connection, [row["anonymous_id"] for row in rows if row["person_id"]])
    insert_rows(connection, links, [{**row, "asked_at": asked.get(row["anonymous_id"], 0)} for row in rows], _REPLACE)
    return sum(row["person_id"] is not None for row in rows)


def _last_requests(connection: Connection, guests: Sequence[str]) -> dict[str, int]:
    """Only those since a running experiment's start matter, which spares the partitions of all earlier days."""
    [(since,)] = _run(connection, _RUNNING_SINCE)
    return {} if since is None else dict(_run(connection, _LAST_REQUESTS.format(since=since), guests=guests))


def _around(connection: Connection, guests: Sequence[str], users: Sequence[str]) -> list[_Pair]:
    """All the stored pairs that bear on these ids."""
    return list(map(_Pair._make, _run(connection, _AROUND, guests=guests, users=users)))


def _run(connection: Connection, statement: str, **lists: Sequence[str]) -> list[Any]:
    """With each `{name}` standing for one of these lists."""
    members = _MEMBERS[connection.dialect.name]
    written_out = statement.format(**{name: members.format(name) for name in lists})
    return list(driver(connection).execute(written_out, {name: to_json(each) for name, each in lists.items()}))


def _decided(sent: Sequence[Row], stored: Sequence[_Pair]) -> list[Row]:
    """The rows that are news, each with its `person_id` if it holds."""
    undone_at = {(row.anonymous_id, row.user_id): row.undone_at or NEVER for row in stored}
    person_of: dict[str, str] = {row.anonymous_id: row.person_id for row in stored if row.person_id}
    customers, sizes = {row.user_id for row in stored}, Counter(person_of.values())

    news: dict[tuple[str, str], Row] = {}
    for row in sorted(sent, key=itemgetter("timestamp")):
        guest, user_id = pair = row["anonymous_id"], row["user_id"]
        made_at = 0 if row.get("undated") else row["timestamp"]
        if pair in news or guest == user_id or made_at <= undone_at.get(pair, NEVER):
            continue
        person_id = person_of.get(user_id) or str(user_id)
        if holds := guest not in person_of and guest not in customers and sizes[person_id] < MAX_LINKS:
            person_of[guest] = person_id
            sizes[person_id] += 1
        if holds or pair not in undone_at:
            news[pair] = {**row, "person_id": person_id if holds else None}
        customers.add(user_id)
    return list(news.values())


def ids_of_person(connection: Connection, id_: str) -> list[str]:
    """All the ids of whoever has this one, their own first."""
    own = connection.scalar(select(links.c.person_id).where(links.c.anonymous_id == id_, _HOLDS)) or id_
    return [own, *connection.scalars(select(links.c.anonymous_id).filter_by(person_id=own))]


def undo_link(connection: Connection, anonymous_id: str) -> list[str]:
    """Part an id from its person, until the two are sent together again. Returns the ids that they had, or none if
    there was no such link."""
    lock_until_commit(connection, "links")
    ids = ids_of_person(connection, anonymous_id)
    if ids[0] == anonymous_id:
        return []
    undone = update(links).where(links.c.anonymous_id == anonymous_id, _HOLDS)
    connection.execute(undone.values(person_id=None, undone_at=now()))
    _mend_chains(connection, [ids[0]])
    return ids


def delete_links_of(connection: Connection, id_: str) -> list[str]:
    """Every pair that names an id of this one's person. Returns those ids."""
    lock_until_commit(connection, "links")
    ids = ids_of_person(connection, id_)
    connection.execute(delete(links).where(links.c.anonymous_id.in_(ids) | links.c.user_id.in_(ids)))
    return ids


def delete_imported_links(database: Database, changeset_id: int) -> None:
    """Those that one import made. A link that an event from elsewhere also carries passes to that event's origin."""
    ours = links.c.batch_id == changeset_id

    def bequest(table: Table, chunk: ColumnElement[bool]) -> Update:
        carrying = select(table.c.batch_id).where(
            table.c.user_id == links.c.user_id,
            table.c.anonymous_id == links.c.anonymous_id,
            table.c.batch_id.is_distinct_from(changeset_id),
        )
        heir = carrying.order_by(table.c.received_at).limit(1).scalar_subquery()
        return update(links).where(chunk, carrying.exists()).values(batch_id=heir)

    with database.read() as connection:
        guests = connection.scalars(select(links.c.anonymous_id).where(ours)).all()
    for start in range(0, len(guests), LINKS_AT_ONCE):
        with database.write_chunk() as connection:
            lock_until_commit(connection, "links")
            chunk: ColumnElement[bool] = ours & among(
                connection, links.c.anonymous_id, guests[start : start + LINKS_AT_ONCE]
            )
            for table in archived_events, events:
                connection.execute(bequest(table, chunk))
            people = connection.scalars(delete(links).where(chunk).returning(links.c.person_id))
            _mend_chains(connection, list(filter(None, people)))


def _mend_chains(connection: Connection, people: Sequence[str]) -> None:
    """An id that was linked to one which has been parted from these people goes with it."""
    parent = links.alias()
    of_parent = select(parent.c.person_id).where(
        parent.c.anonymous_id == links.c.user_id, parent.c.person_id.is_not(None)
    )
    rightful = func.coalesce(of_parent.scalar_subquery(), links.c.user_id)
    astray = among(connection, links.c.person_id, people) & (links.c.person_id != rightful)
    while connection.execute(update(links).where(astray).values(person_id=rightful)).rowcount:
        pass  # one step down each chain
