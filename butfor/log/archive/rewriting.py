"""Taking rows out of the archive: an erased person's, an import's, or all that are old. Each step can be repeated."""

from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl
from sqlalchemy import ColumnElement, Table, delete, select, update

from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.rows import among
from butfor.database.sqlite import empty_wal
from butfor.log.archive.bounds import may_meet
from butfor.log.archive.files import File, clear_unpublished, published
from butfor.log.archive.removals import Removals
from butfor.log.archive.store import ArchiveStore
from butfor.log.archive.translation import translated
from butfor.log.bound import whole_log
from butfor.log.tables import ARCHIVED, archive_files, archive_removals, archived_events, events


@contextmanager
def archive_lock(database: Database, *, wait: bool) -> Iterator[None]:
    """Hold this to change the archive's files. It first deletes those that a killed process left unpublished."""
    with database.lock("archive", wait=wait):
        clear_unpublished(database)
        yield


def remove(database: Database, table: Table, where: ColumnElement[bool]) -> int:
    """Returns how many rows went."""
    with database.read() as connection:
        if not published(connection, table, may_meet(where, whole_log(connection))):
            return 0
    with archive_lock(database, wait=True):
        return _remove(database, table, where)


def scrub(database: Database) -> None:
    """See to the removals that wait. The caller holds the archive's lock."""
    with database.read() as connection:
        removals = Removals.read(connection)
        conditions = {table: removals.in_table(connection, table) for table in ARCHIVED}
    if not any(removals):
        return
    for table, where in conditions.items():
        if where is not None:
            _remove(database, table, where, with_ids=table is events)
    with database.write() as connection:
        for key, values in removals._asdict().items():
            done = among(connection, archive_removals.c.value, values)
            connection.execute(delete(archive_removals).where(archive_removals.c.key == key, done))
    if database.file:
        empty_wal(database.file)


def _remove(database: Database, table: Table, where: ColumnElement[bool], *, with_ids: bool = False) -> int:
    """`with_ids` is for events that readers already leave out, whose ids can then go before them."""
    with database.read() as connection:
        log, store = whole_log(connection), ArchiveStore(connection)
        files, is_doomed = published(connection, table, may_meet(where, log)), translated(where, log).fill_null(False)
    removed = 0
    for file in files:
        doomed = store.read(file.path, set(is_doomed.meta.root_names())).select(is_doomed).to_series()
        if doomed.any() or len(doomed) != file.rows:  # the latter after a kill
            if with_ids:
                _forget_ids(database, store.read(file.path, ["event_id"]).filter(doomed))
            _keep_only(database, store, file, ~doomed)
            removed += int(doomed.sum())
    return removed


def _forget_ids(database: Database, event_ids: pl.DataFrame) -> None:
    """But for those that feedback has claimed."""
    unclaimed = archived_events.c.event_id.not_in(select(archive_removals.c.value).filter_by(key="event_id"))
    for chunk in event_ids.iter_slices(WRITE_ROWS):
        with database.write_chunk() as connection:
            named = among(connection, archived_events.c.event_id, chunk["event_id"].to_list())
            connection.execute(delete(archived_events).where(named, unclaimed))


def _keep_only(database: Database, store: ArchiveStore, file: File, kept: pl.Series) -> None:
    if kept.any():
        store.write(file.path, store.read(file.path).filter(kept))
    with database.write() as connection:
        left = {"row_count": kept.sum(), "published": kept.any()}
        connection.execute(update(archive_files).filter_by(id=file.id).values(left))
    clear_unpublished(database)
