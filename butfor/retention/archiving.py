"""Keeping only the recent days of the log in the database."""

from collections import Counter

from butfor.database.database import Database
from butfor.imports.lock import import_lock
from butfor.log.archive.moving import move_before
from butfor.log.partitions import create_daily_partitions


def archive_log(database: Database, midnight: int) -> Counter[str]:
    """Move the log's rows from before this midnight to the archive, and return how many moved, by table.

    `midnight` is in microseconds since 1970. Raises BusyError while an import runs.
    """
    with import_lock(database):
        create_daily_partitions(database)
        return move_before(database, midnight)
