"""Keeping only recent days of the log in the database."""

from collections import Counter

from butfor.database.database import Database
from butfor.imports.lock import import_lock
from butfor.log.archive.moving import move_before
from butfor.log.partitions import prepare_days


def archive_log(database: Database, midnight: int) -> Counter[str]:
    """Move the days before it to the archive. Returns how many rows went, by table."""
    with import_lock(database):
        prepare_days(database)
        return move_before(database, midnight)
