"""In Postgres each day's recommendations are a partition of their own, so that a whole day can leave by a DROP.

A partition is named after the last day that it covers, as in `recommendations_20260131`. The oldest may cover all
earlier days too. Rows for a day with no partition go to `recommendations_other_days`.

Events are not partitioned, since every request looks up its user's events, whatever their day.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from psycopg.errors import CheckViolation, InvalidObjectDefinition, LockNotAvailable
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from butfor.database.database import Database
from butfor.times import DAY, date_of, from_datetime, now

DAYS_AHEAD = 7
_RETRY_SECONDS = 1
_SHORT_LOCK_TIMEOUT = "SET LOCAL lock_timeout = '50ms'"  # since requests queue behind whoever waits for a table's lock
_PARTITIONS = text("SELECT relname FROM pg_partition_tree('recommendations') JOIN pg_class ON oid = relid WHERE isleaf")


class _CannotAlterError(Exception):
    """A table is in use, or another partition already has the rows or the range of the day to be added."""


def create_daily_partitions(database: Database, first: int | None = None) -> None:
    """Create the missing daily partitions of `recommendations`, from today to DAYS_AHEAD days from now.

    `first`, in microseconds since 1970, is an instant of an earlier day to start from. A partition that cannot be made
    at once is skipped. On SQLite this does nothing.
    """
    if database.file:
        return
    with database.read() as connection:
        existing = set(connection.scalars(_PARTITIONS))
    first_midnight = (first or now()) // DAY * DAY
    for midnight in range(first_midnight, now() + DAYS_AHEAD * DAY, DAY):
        name = f"recommendations_{date_of(midnight):%Y%m%d}"
        if name not in existing:
            with suppress(_CannotAlterError):
                _create_partition(database, name, midnight)


def _create_partition(database: Database, name: str, midnight: int) -> None:
    """Create the partition for the day that starts at this midnight, unless another process has just done so."""
    with _alter_partitions(database) as connection:
        connection.exec_driver_sql("LOCK TABLE ONLY recommendations IN SHARE UPDATE EXCLUSIVE MODE")
        if name not in connection.scalars(_PARTITIONS).all():
            connection.exec_driver_sql(f"""
                CREATE TABLE {name} (LIKE recommendations_other_days INCLUDING ALL);
                ALTER TABLE recommendations ATTACH PARTITION {name}
                FOR VALUES FROM ({midnight}) TO ({midnight + DAY})""")


def partitions_before(database: Database, before: int) -> list[str]:
    """Return the names of the partitions of `recommendations` that end by the instant `before`, oldest first.

    The instant is in microseconds since 1970. SQLite has no partitions.
    """
    if database.file:
        return []
    with database.read() as connection:
        names = sorted(connection.scalars(_PARTITIONS))
    past = []
    for name in names:
        last_day = name.rpartition("_")[2]
        if last_day.isdigit() and from_datetime(datetime.fromisoformat(last_day)) + DAY <= before:
            past.append(name)
    return past


def count_late_rows(database: Database, name: str) -> None:
    """Add a trigger to the named partition, so that each row inserted from now on raises the archive's `late_rows`.

    The counter tells an archiving run that the partition has changed since the run began to copy it.
    """
    find_trigger = text(f"SELECT 1 FROM pg_trigger WHERE tgrelid = '{name}'::regclass AND tgname = 'late'")
    with database.write() as connection:
        if not connection.scalar(find_trigger):
            connection.exec_driver_sql(
                f"CREATE TRIGGER late AFTER INSERT ON {name} FOR EACH ROW EXECUTE FUNCTION butfor_count_late_row()"
            )


def drop_partition(database: Database, name: str, agreed: Callable[[Connection], bool] = lambda _: True) -> bool:
    """Wait until nobody is reading the log, drop the named partition, and return whether it was dropped.

    `agreed` is called just before the drop, in the same transaction and under its locks. If it returns False, the
    partition stays. A partition that somebody's view depends on is emptied instead of dropped.
    """
    while True:
        with suppress(_CannotAlterError), _alter_partitions(database) as connection:
            connection.exec_driver_sql("LOCK TABLE archive_files")  # waits for readers: see `Database.read`
            connection.exec_driver_sql(f"LOCK TABLE ONLY recommendations, {name}")
            if not agreed(connection):
                return False
            connection.exec_driver_sql(f"""
                DO $$ BEGIN DROP TABLE {name};
                EXCEPTION WHEN dependent_objects_still_exist THEN TRUNCATE {name}; END $$""")
            return True
        time.sleep(_RETRY_SECONDS)


@contextmanager
def _alter_partitions(database: Database) -> Iterator[Connection]:
    """Open a write transaction that raises _CannotAlterError rather than hold up requests by waiting for a lock."""
    try:
        with database.write() as connection:
            connection.exec_driver_sql(_SHORT_LOCK_TIMEOUT)
            yield connection
    except DBAPIError as error:
        if isinstance(error.orig, LockNotAvailable | CheckViolation | InvalidObjectDefinition):
            raise _CannotAlterError from None
        raise
