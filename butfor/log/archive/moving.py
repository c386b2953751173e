"""Moving whole days from the database to the archive.

Rows are copied to a file that does not count yet. Then one transaction publishes the file and deletes them, unless they
have changed meanwhile. So every snapshot has each row once, whenever this is killed.
"""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import polars as pl
from psycopg.errors import DeadlockDetected
from sqlalchemy import ColumnElement, Connection, Table, column, delete, func, select, table, tuple_
from sqlalchemy.exc import OperationalError

from butfor.database.database import Database
from butfor.database.frames import read_frames, write_frame
from butfor.database.locks import lock_until_commit
from butfor.database.rows import among
from butfor.database.schema import changesets
from butfor.log.archive.files import check_reachable, clear_unpublished, publish, write_file
from butfor.log.archive.reading import Archive
from butfor.log.archive.removals import MOVING, begin_archive
from butfor.log.archive.rewriting import archive_lock, scrub
from butfor.log.bound import whole_log
from butfor.log.partitions import count_late_rows, drop_partition, partitions_before
from butfor.log.tables import ARCHIVED, archive, archived_events, events, imported_impressions, recommendations
from butfor.times import DAY

FILE_ROWS = 50_000  # at most; they leave the database in one transaction
SQLITE_FILE_ROWS = 25_000  # fewer, since other writers wait for it
SORTED_ROWS = 1_000_000  # of imported impressions, which have no index by time, are sorted into days at once


class _ChangedError(Exception):
    """Some rows are no longer as they were copied."""


def move_before(database: Database, before: int) -> Counter[str]:
    """All rows from before this midnight. Returns how many went, by table. The caller holds the import lock."""
    moved = Counter({str(each.name): 0 for each in ARCHIVED})
    with archive_lock(database, wait=True):
        with database.read() as connection:
            check_reachable(connection)  # so that a wrong ARCHIVE_URL cannot split the archive in two
        with database.write() as connection:
            begin_archive(connection)
        scrub(database)
        for name in partitions_before(database, before):
            moved[recommendations.name] += _move_partition(database, name)
        for each in ARCHIVED:
            moved[each.name] += _move_rows(database, each, before)
        scrub(database)
    return moved


def _move_partition(database: Database, name: str) -> int:
    partition = table(name, *(column(each.name, each.type) for each in recommendations.c))
    count_late_rows(database, name)
    while True:
        with database.read() as connection:
            late_rows, file_ids, moved = connection.scalar(select(archive.c.late_rows)), list[int](), 0
            query = select(partition).order_by(partition.c.timestamp)
            for rows in read_frames(connection, query, rows=FILE_ROWS):
                for day, part in _by_day(database, rows):
                    file_ids += _copy(database, recommendations, day, part)
                moved += rows.height

        if drop_partition(database, name, partial(_publish_unless_late, late_rows, file_ids)):
            return moved
        clear_unpublished(database)


def _publish_unless_late(late_rows: int | None, file_ids: list[int], connection: Connection) -> bool:
    if connection.scalar(select(archive.c.late_rows)) != late_rows:
        return False
    publish(connection, file_ids)
    return True


def _move_rows(database: Database, source: Table, before: int) -> int:
    order = list(source.primary_key) if source is imported_impressions else [source.c.timestamp]
    query = select(source).where(_dated(source) < before).order_by(*order)
    query = query.limit(SORTED_ROWS if source is imported_impressions else _file_rows(database))
    moved, onward = 0, query
    while True:
        with database.read() as connection:
            rows = pl.concat(read_frames(connection, onward.add_columns(_dated(source).label("dated"))))
        if rows.is_empty():
            return moved
        done = [len(part) * _move(database, source, day, part) for day, part in _by_day(database, rows, "dated")]
        moved += sum(done)
        if all(done):
            onward = query.where(tuple_(*order) >= rows.select(each.name for each in order).row(-1))
        scrub(database)


def _dated(source: Table) -> ColumnElement[int]:
    """An imported impression with no time is as old as its import."""
    if source is not imported_impressions:
        return source.c.timestamp
    imported_at = select(changesets.c.created_at).where(changesets.c.id == source.c.batch_id).scalar_subquery()
    return func.coalesce(source.c.timestamp, imported_at)


def _file_rows(database: Database) -> int:
    return SQLITE_FILE_ROWS if database.file else FILE_ROWS


def _by_day(database: Database, rows: pl.DataFrame, time: str = "timestamp") -> Iterator[tuple[int, pl.DataFrame]]:
    for (day,), theirs in rows.group_by(pl.col(time) // DAY * DAY, maintain_order=True):
        for part in theirs.drop("dated", strict=False).iter_slices(_file_rows(database)):
            yield day, part


def _copy(database: Database, source: Table, day: int, rows: pl.DataFrame) -> list[int]:
    """Returns the id of the file, if one was needed. A spool may have brought an archived recommendation again."""
    if source is recommendations:
        meanwhile = source.c.timestamp.between(*rows["timestamp"].gather([0, -1]))
        with database.read() as connection:
            for known in Archive(whole_log(connection)).rows(select(source.c.recommendation_id).where(meanwhile)):
                rows = rows.join(known, on="recommendation_id", how="anti", maintain_order="left")
    return [write_file(database, source, day, rows)] if rows.height else []


def _move(database: Database, source: Table, day: int, rows: pl.DataFrame) -> bool:
    """False if one of the rows was erased, or claimed by feedback, while they were being copied."""
    file_ids = _copy(database, source, day, rows)
    try:
        with database.write_chunk() as connection:
            lock_until_commit(connection, MOVING)
            if _delete(connection, source, rows) != rows.height:
                raise _ChangedError
            if source is events:
                write_frame(connection, archived_events, _what_stays(rows))
            publish(connection, file_ids)
    except (_ChangedError, OperationalError) as error:
        if isinstance(error, OperationalError) and not isinstance(error.orig, DeadlockDetected):  # with resent feedback
            raise
        clear_unpublished(database)
        return False
    return True


def _delete(connection: Connection, source: Table, rows: pl.DataFrame) -> int:
    """Returns how many of the rows were still as they had been read."""
    key, deleted = list(source.primary_key)[-1], 0
    for (batch_id,), theirs in rows.group_by("batch_id") if "batch_id" in rows.columns else [((None,), rows)]:
        if source is imported_impressions:
            same = source.c.batch_id == batch_id
        elif source is events:
            same = func.coalesce(source.c.batch_id, 0) == (batch_id or 0)
        else:
            same = source.c.timestamp.between(*rows["timestamp"].gather([0, -1]))
        named = among(connection, key, theirs[key.name].to_list())
        deleted += connection.execute(delete(source).where(same, named)).rowcount
    return deleted


def _what_stays(rows: pl.DataFrame) -> pl.DataFrame:
    """Of these events, in `archived_events`."""
    is_bare = (pl.col("type").str.to_lowercase() == "rendered") & pl.col("item_id").is_null()
    is_needed = ~is_bare | (pl.col("anonymous_id") != pl.col("user_id"))
    always, further = archived_events.c.keys()[:3], archived_events.c.keys()[3:]
    return rows.select(*always, *(pl.when(is_needed).then(name) for name in further))
