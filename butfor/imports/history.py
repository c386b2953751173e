"""The imports that can be taken back, and taking one back."""

from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from butfor.catalogue.changes import stated_items, upsert
from butfor.database.changesets import UNDOING, UNDONE
from butfor.database.database import Database
from butfor.database.schema import changesets, item_changes
from butfor.errors import ButforError, NotFoundError
from butfor.imports.lock import import_lock
from butfor.imports.snapshots import reverse_snapshot
from butfor.log.importing import items_only_in
from butfor.log.links import delete_imported_links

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


def undo(database: Database, import_id: int) -> Import:
    """Take an import back."""
    with import_lock(database):
        with database.read() as connection:
            imports = list_imports(connection)
        found = next((each for each in imports if each.id == import_id), None)
        if found is None:
            raise NotFoundError(f"there is no import {import_id}: see `butfor imports list`")
        if found.kind in LOGS:
            _undo_log(database, import_id)
        elif later := [each.id for each in imports if each.kind == "items" and each.id > import_id]:
            raise ButforError(f"the snapshot {later[-1]} came after it and rests on it: undo that first")
        else:
            reverse_snapshot(database, import_id)
    return found


def _undo_log(database: Database, import_id: int) -> None:
    """Its rows go, and so do the items that only it had brought into the catalogue."""
    with database.read() as connection:
        orphans = sorted(items_only_in(connection, import_id) - stated_items(connection))
    delete_imported_links(database, import_id)  # first, as they are never hidden
    with database.write() as connection:
        connection.execute(update(changesets).filter_by(id=import_id).values(kind=UNDOING, digest=None))
        upsert(connection, UNDONE, item_changes, [(item_id, None) for item_id in orphans])
