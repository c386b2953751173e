"""The list of changes: who paused, promoted or edited what, and when."""

from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from butfor.database.schema import audit
from butfor.times import now

COMMAND_LINE = "the command line"  # the author of whatever names no other


class AuditEntry(NamedTuple):
    """One change."""

    id: int
    at: int
    author: str
    summary: str


def record(connection: Connection, author: str, summary: str) -> None:
    """In the change's own transaction. Entries are kept for good, so a summary never holds a person's id."""
    connection.execute(insert(audit).values(at=now(), author=author, summary=summary))


def read_audit(connection: Connection, most: int, before: int | None = None) -> list[AuditEntry]:
    """The latest entries, or the latest `before` the one of that id; newest first."""
    query = select(audit).order_by(audit.c.id.desc()).limit(most)
    return [AuditEntry(*row) for row in connection.execute(query.where(audit.c.id < before) if before else query)]
