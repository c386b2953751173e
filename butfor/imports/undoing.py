"""Taking an import back."""

from sqlalchemy import update

from butfor.catalogue.changes import stated_items, upsert
from butfor.database.audit import COMMAND_LINE, record
from butfor.database.changesets import UNDOING, UNDONE
from butfor.database.database import Database
from butfor.database.schema import changesets, item_changes
from butfor.errors import ButforError
from butfor.imports.listing import LOGS, Import, find_import, list_imports
from butfor.imports.lock import import_lock
from butfor.imports.snapshots import reverse_snapshot
from butfor.log.importing import items_only_in
from butfor.log.links import delete_imported_links


def undo(database: Database, import_id: int, by: str = COMMAND_LINE) -> Import:
    """Take an import back."""
    with import_lock(database):
        with database.read() as connection:
            found, imports = find_import(connection, import_id), list_imports(connection)
        if found.kind in LOGS:
            _undo_log(database, import_id)
        elif later := [each.id for each in imports if each.kind == "items" and each.id > import_id]:
            raise ButforError(f"the snapshot {later[-1]} came after it and rests on it: undo that first")
        else:
            reverse_snapshot(database, import_id)
        with database.write() as connection:
            record(connection, by, f"Undid the import of {found.rows:,} {found.kind} from {found.file}")
    return found


def _undo_log(database: Database, import_id: int) -> None:
    """Its rows go, and so do the items that only it had brought into the catalogue."""
    with database.read() as connection:
        orphans = sorted(items_only_in(connection, import_id) - stated_items(connection))
    delete_imported_links(database, import_id)  # first, as they are never hidden
    with database.write() as connection:
        connection.execute(update(changesets).filter_by(id=import_id).values(kind=UNDOING, digest=None))
        upsert(connection, UNDONE, item_changes, [(item_id, None) for item_id in orphans])
