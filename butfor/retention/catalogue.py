"""Applying a retention period to the catalogue's history."""

from sqlalchemy import func, select, update

from butfor.catalogue.compaction import compact
from butfor.database.database import Database
from butfor.database.schema import changesets
from butfor.imports.lock import import_lock
from butfor.log.counts import oldest_catalogue_revision
from butfor.log.reader import LogReader
from butfor.times import FOREVER


def prune_catalogue(database: Database, before: int) -> int:
    """Keep the catalogue as it was from this instant on, and as any logged recommendation found it. Older snapshots can
    no longer be undone, but for the last. Returns how many changes went."""
    with import_lock(database):
        with database.read() as connection:
            then = connection.scalar(select(func.max(changesets.c.revision)).where(changesets.c.published_at < before))
            last_snapshot = connection.scalar(select(func.max(changesets.c.id)).where(changesets.c.snapshot))
            needed = oldest_catalogue_revision(LogReader(connection, FOREVER))
        with database.write() as connection:
            old = changesets.c.snapshot, changesets.c.published_at < before, changesets.c.id != last_snapshot
            connection.execute(update(changesets).where(*old).values(settled=True))
        return compact(database, min(then or 0, FOREVER if needed is None else needed))
