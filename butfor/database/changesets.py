"""Changesets: rows written in many short transactions, and made visible by a last one."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, update

from butfor.database.schema import changesets
from butfor.database.state import raise_revision
from butfor.times import now

UNDONE = "undone"  # the kind of an import taken back, which lives on as catalogue history only
UNDOING = "undoing"  # the same, while its rows are being deleted
REVERSED = "reversed"  # the kind of a snapshot taken back, and of the changes that took it back
HIDDEN = changesets.c.revision.is_(None) | (changesets.c.kind == UNDOING)


def published_or(pending: int | None) -> ColumnElement[bool]:
    """The changesets that count: the published ones, and perhaps one that is being written."""
    return changesets.c.revision.is_not(None) | (changesets.c.id == pending)


def begin_changeset(connection: Connection, kind: str, **details: Any) -> int:
    """Returns the id of a new changeset, whose rows nobody sees yet."""
    values = {"kind": kind, "row_count": 0, "snapshot": False, "created_at": now(), **details}
    return int(connection.execute(insert(changesets).returning(changesets.c.id), values).scalar_one())


def publish_changeset(connection: Connection, changeset_id: int, row_count: int) -> int:
    """Make its rows visible. Returns the revision that it gets."""
    revision = raise_revision(connection)
    published = {"revision": revision, "published_at": now(), "row_count": row_count}
    connection.execute(update(changesets).filter_by(id=changeset_id).values(published))
    return revision
