"""Batches: rows written in many short transactions, and made visible by a last one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, tuple_, update

from butfor.storage.database import FAILURES, Database
from butfor.storage.schema import batches, events, imported_impressions, item_changes, user_changes
from butfor.storage.state import raise_revision
from butfor.times import now

WRITE_ROWS = 10_000
UNDONE = "undone"  # the kind of an import taken back, which lives on as catalogue history only
UNDOING = "undoing"  # the same, while its rows are being deleted

_HIDDEN = batches.c.revision.is_(None) | (batches.c.kind == UNDOING)


def visible(log: Table) -> ColumnElement[bool]:
    return func.coalesce(log.c.batch_id, 0).not_in(select(batches.c.id).where(_HIDDEN))


def imported_since(log: Table, instant: int) -> ColumnElement[bool]:
    return log.c.batch_id.in_(select(batches.c.id).where(batches.c.published_at > instant))


def begin(connection: Connection, kind: str, **details: Any) -> int:
    values = {"kind": kind, "row_count": 0, "snapshot": False, "created_at": now(), **details}
    return int(connection.execute(insert(batches).returning(batches.c.id), values).scalar_one())


def publish(connection: Connection, batch_id: int, row_count: int) -> int:
    revision = raise_revision(connection)
    connection.execute(
        update(batches).filter_by(id=batch_id).values(revision=revision, published_at=now(), row_count=row_count)
    )
    return revision


@contextmanager
def exclusively(database: Database) -> Iterator[None]:
    """Hold this to write a batch in steps. It clears away whatever is left unpublished."""
    with database.lock("import"):
        _sweep(database)  # after a process that was killed
        try:
            yield
        finally:
            with suppress(*FAILURES):  # the rows stay invisible, and the next holder tries again
                _sweep(database)


def _sweep(database: Database) -> None:
    with database.read() as connection:
        hidden = connection.execute(select(batches.c.id, batches.c.kind).where(_HIDDEN)).all()
    for batch_id, kind in hidden:
        changes = () if kind == UNDOING else (item_changes, user_changes)
        for table in imported_impressions, events, *changes:
            delete_in_chunks(database, table, table.c.batch_id == batch_id)
        last_step = update(batches).values(kind=UNDONE) if kind == UNDOING else delete(batches)
        with database.write() as connection:
            connection.execute(last_step.where(batches.c.id == batch_id))


def delete_in_chunks(database: Database, table: Table, where: ColumnElement[bool]) -> int:
    """Each chunk is found by a read, which may be slow, and deleted by key, which never is."""
    key, deleted = tuple_(*table.primary_key), 0
    query = select(*table.primary_key).where(where).order_by(*table.primary_key).limit(WRITE_ROWS)
    onward = query
    while True:
        with database.read() as connection:
            keys = [tuple(row) for row in connection.execute(onward)]
        if not keys:
            return deleted
        chunk = (
            table.c[0].in_([k for (k,) in keys]) if len(keys[0]) == 1 else (key >= keys[0]) & (key <= keys[-1]) & where
        )
        with database.write_chunk() as connection:
            deleted += connection.execute(delete(table).where(chunk)).rowcount
        onward = query.where(key > keys[-1])
