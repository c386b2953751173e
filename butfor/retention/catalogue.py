"""Applying a retention period to the catalogue's history."""

from sqlalchemy import func, select, update

from butfor.catalogue.compaction import compact
from butfor.database.database import Database
from butfor.database.schema import changesets
from butfor.log.counts import oldest_catalogue_revision
from butfor.log.reader import LogReader
from butfor.times import FOREVER


def prune_catalogue_history(database: Database, before: int) -> int:
    """Delete overwritten changes to items from before this instant, and return how many were deleted.

    The catalogue can still be replayed as it was from that instant on, and as any logged recommendation found it.
    Imports of the whole catalogue (snapshots) from before the instant can no longer be undone, except for the latest
    snapshot of all. The caller must hold the import lock.
    """
    is_old = changesets.c.published_at < before
    with database.read() as connection:
        last_old_revision = connection.scalar(select(func.max(changesets.c.revision)).where(is_old)) or 0
        last_snapshot_id = connection.scalar(select(func.max(changesets.c.id)).where(changesets.c.snapshot))
        oldest_logged_revision = oldest_catalogue_revision(LogReader(connection, FOREVER))
    with database.write() as connection:
        old_snapshots = update(changesets).where(changesets.c.snapshot, is_old, changesets.c.id != last_snapshot_id)
        connection.execute(old_snapshots.values(settled=True))
    if oldest_logged_revision is None:
        return compact(database, last_old_revision)
    return compact(database, min(last_old_revision, oldest_logged_revision))
