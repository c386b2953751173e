"""In Postgres each day's recommendations are a table of their own, so that they leave by a DROP.

A day that has none uses `recommendations_other_days`, and what was logged before format 0006 is in
`recommendations_undivided`. Events are not divided, since every request looks up its user's, whatever their day.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from psycopg.errors import CheckViolation, LockNotAvailable
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from butfor.database.database import Database
from butfor.times import DAY, date_of, from_datetime, now

DAYS_AHEAD = 7
UNDIVIDED = "recommendations_undivided"
_BRIEFLY = "SET LOCAL lock_timeout = '50ms'"  # as requests queue behind whoever waits for a table's lock
_RETRY_SECONDS = 1
_PARTITIONS = text("SELECT relname FROM pg_partition_tree('recommendations') JOIN pg_class ON oid = relid WHERE isleaf")


class _PutOffError(Exception):
    """A table is in use, or a day has begun without one."""


def prepare_days(database: Database, first: int | None = None) -> None:
    """Make the tables from today's, or an earlier day's, to DAYS_AHEAD. One that cannot be made at once is left."""
    if database.file:
        return
    with database.read() as connection:
        existing = set(connection.scalars(_PARTITIONS))
    for start in range((first or now()) // DAY * DAY, now() + DAYS_AHEAD * DAY, DAY):
        if (name := f"recommendations_{date_of(start):%Y%m%d}") not in existing:
            with suppress(_PutOffError), _altering(database) as connection:
                connection.exec_driver_sql("LOCK TABLE ONLY recommendations_by_day IN SHARE UPDATE EXCLUSIVE MODE")
                if name not in connection.scalars(_PARTITIONS).all():
                    connection.exec_driver_sql(f"""
                        CREATE TABLE {name} (LIKE recommendations_other_days INCLUDING ALL);
                        ALTER TABLE recommendations_by_day ATTACH PARTITION {name}
                        FOR VALUES FROM ({start}) TO ({start + DAY})""")


def partitions_before(database: Database, before: int) -> list[str]:
    """The tables that can hold no recommendation from this instant on."""
    if database.file:
        return []
    with database.read() as connection:
        names = sorted(connection.scalars(_PARTITIONS))
        days = (name for name in names if name[-8:].isdigit())
        past = [name for name in days if from_datetime(datetime.fromisoformat(name[-8:])) + DAY <= before]
        if (
            UNDIVIDED in names
            and connection.scalar(text(f"SELECT coalesce(max(timestamp), 0) FROM {UNDIVIDED}")) < before
        ):
            past.insert(0, UNDIVIDED)
    return past


def count_late_rows(database: Database, name: str) -> None:
    """From now on, a row that comes for this partition raises the archive's `late_rows`."""
    with database.write() as connection:
        if not connection.scalar(
            text(f"SELECT 1 FROM pg_trigger WHERE tgrelid = '{name}'::regclass AND tgname = 'late'")
        ):
            counting = "FOR EACH ROW EXECUTE FUNCTION butfor_count_late_row()"
            connection.exec_driver_sql(f"CREATE TRIGGER late AFTER INSERT ON {name} {counting}")


def drop_partition(database: Database, name: str, agreed: Callable[[Connection], bool] = lambda _: True) -> bool:
    """Once nobody is reading the log, and if a last step in the same transaction has `agreed`. Returns whether so."""
    while True:
        with suppress(_PutOffError), _altering(database) as connection:
            connection.exec_driver_sql("LOCK TABLE archive_files")  # see `Database.read`
            connection.exec_driver_sql(f"LOCK TABLE ONLY recommendations, ONLY recommendations_by_day, {name}")
            if is_agreed := agreed(connection):
                _drop(connection, name)
            return is_agreed
        time.sleep(_RETRY_SECONDS)


def _drop(connection: Connection, name: str) -> None:
    """Or empty it, if somebody's view depends on it."""
    connection.exec_driver_sql(
        f"DO $$ BEGIN DROP TABLE {name}; EXCEPTION WHEN dependent_objects_still_exist THEN TRUNCATE {name}; END $$"
    )


@contextmanager
def _altering(database: Database) -> Iterator[Connection]:
    try:
        with database.write() as connection:
            connection.exec_driver_sql(_BRIEFLY)
            yield connection
    except DBAPIError as error:
        raise _PutOffError if isinstance(error.orig, LockNotAvailable | CheckViolation) else error from None
