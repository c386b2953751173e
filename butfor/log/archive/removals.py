"""Rows that no longer count, until `rewriting.py` has taken them out of the files. Readers leave them out meanwhile."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from sqlalchemy import ColumnElement, Connection, Table, false, insert, select, true

from butfor.database.locks import lock_until_commit
from butfor.database.rows import among, insert_rows
from butfor.database.state import raise_revision
from butfor.log.tables import archive, archive_removals, events

MOVING = "moving to the archive"  # a lock


class Removals(NamedTuple):
    """Those that wait."""

    user_id: list[str]  # erased
    event_id: list[str]  # imported, and then claimed by feedback

    @classmethod
    def read(cls, connection: Connection) -> Self:
        """As this transaction sees them."""
        rows = connection.execute(select(archive_removals)).all()
        return cls(*([value for key, value in rows if key == name] for name in cls._fields))

    def in_table(self, connection: Connection, table: Table) -> ColumnElement[bool] | None:
        """Which of its rows they are, if they can be any."""
        claimed = self.event_id if table is events else []
        if not (self.user_id or claimed):
            return None
        imported = (
            among(connection, events.c.event_id, claimed) & events.c.batch_id.is_not(None) if claimed else false()
        )
        return among(connection, table.c.user_id, self.user_id) | imported


def begin_archive(connection: Connection) -> None:
    """Before the first row is copied, so that every erasure either notes its ids or has gone before."""
    if not connection.scalar(select(archive.c.id)):
        raise_revision(connection)
        connection.execute(insert(archive).values(id=1, late_rows=0))


def keep_rows_from_moving(connection: Connection) -> None:
    """An erasure's first step. It and the archiving of a file would lock the same rows in different orders."""
    lock_until_commit(connection, MOVING, shared=True)


def is_waiting(connection: Connection, ids: Sequence[str] | None = None) -> bool:
    """Whether any removal does, or one for these erased ids."""
    theirs = archive_removals.c.value.in_(ids) if ids is not None else true()
    return connection.scalar(select(archive_removals.c.key).where(theirs).limit(1)) is not None


def note_erased(connection: Connection, ids: Iterable[str]) -> None:
    """For an erasure that has raised the revision."""
    if connection.scalar(select(archive.c.id)):
        insert_rows(connection, archive_removals, [{"key": "user_id", "value": id_} for id_ in ids])
