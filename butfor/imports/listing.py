"""The imports that can be taken back."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from butfor.database.schema import changesets
from butfor.errors import NotFoundError

LOGS = "impressions", "events", "links"


@dataclass(frozen=True)
class Import:
    """An imported log, or a snapshot of `items`."""

    id: int
    kind: str
    file: str
    rows: int
    imported_at: int


def list_imports(connection: Connection) -> list[Import]:
    """Oldest first."""
    table = changesets
    query = select(*table.c["id", "kind", "file", "row_count", "created_at"]).order_by(table.c.id)
    query = query.where(
        table.c.kind.in_(LOGS) | table.c.snapshot, table.c.revision.is_not(None), table.c.settled.is_(None)
    )
    return [Import(*row) for row in connection.execute(query)]


def find_import(connection: Connection, import_id: int) -> Import:
    """One of those."""
    if found := next((each for each in list_imports(connection) if each.id == import_id), None):
        return found
    raise NotFoundError(f"there is no import {import_id}: see `butfor imports list`")
