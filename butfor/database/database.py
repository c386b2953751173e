"""Connections, transactions and locks, alike on SQLite and Postgres."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import psycopg
from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from butfor.database import schema, sqlite
from butfor.database.format import check_names_are_free, stored_format
from butfor.database.hosts import Hosts
from butfor.database.locks import STAY_OPEN, AdvisoryLocks, file_lock
from butfor.errors import ButforError
from butfor.settings import Settings

FAILURES = (SQLAlchemyError, sqlite3.Error, psycopg.Error)  # bulk writes go around SQLAlchemy

_LONGEST_POLL = 0.11  # seconds; a writer that waits for SQLite tries again at least this often


def embedded_file(settings: Settings) -> Path | None:
    """Where the database is, if it is SQLite."""
    if settings.database_url is None:
        return settings.home / "butfor.db"
    url = settings.database_url.get_secret_value()
    return Path(url.removeprefix("sqlite:///")) if url.startswith("sqlite:///") else None


class Database:
    """The one database, SQLite or Postgres, that the settings name."""

    def __init__(self, settings: Settings) -> None:
        """Connects lazily and checks nothing; most callers want `Database.open`."""
        url = settings.database_url.get_secret_value() if settings.database_url else ""
        self.file, self._locks = embedded_file(settings), AdvisoryLocks()
        if self.file:
            sqlite.require_recent()
            self.file.parent.mkdir(parents=True, exist_ok=True)
            connect = partial(sqlite.connect, self.file)
            self.engine = create_engine("sqlite:///butfor", creator=connect, hide_parameters=True)
        elif url.startswith(("postgresql://", "postgres://")):
            self.hosts = Hosts(url)
            self.engine = create_engine(  # the ping finds a connection that the server has closed for being idle
                "postgresql+psycopg://", creator=self.hosts.connect, pool_pre_ping=True, hide_parameters=True
            )
        else:
            raise ButforError("BUTFOR_DATABASE_URL must start with postgresql:// or sqlite:///")
        self.engine.update_execution_options(archive_url=settings.archive_url or str(settings.home / "archive"))
        self.writes_alone = self.file is not None  # to SQLite, as far as `write_chunk` has seen

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """A database that is known to have today's format."""
        database = cls(settings)
        database.require_current()
        return database

    def require_current(self) -> None:
        """An embedded database is upgraded; Postgres, which others may be using, only checked."""
        if self.version() == schema.VERSION:
            return
        if not self.file:
            raise ButforError("the database is behind this butfor: run `butfor migrate`")
        self.migrate()

    def version(self) -> str | None:
        """Its last migration, or None if it is empty. One that butfor cannot use is refused."""
        with self._snapshot(STAY_OPEN) as connection:
            if not self.file and (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
                raise ButforError(f"the database is in {encoding}, which cannot hold every id: create it in UTF8")
            found = stored_format(connection)
        if found and found > schema.VERSION:
            raise ButforError(f"the database has format {found}, from a newer butfor: upgrade")
        return found

    def migrate(self) -> None:
        """Create the tables, or bring them up to date."""
        from butfor_migrations import upgrade

        with self.lock("migration", wait=True), self.write() as connection:
            if (found := stored_format(connection)) is None:
                check_names_are_free(connection)
            upgrade(connection, found)

    def read(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one snapshot throughout. A dropped partition would vanish even from that, so whoever
        drops one waits for the lock that this takes first."""
        return self._snapshot(f"{STAY_OPEN}; LOCK TABLE archive_files IN ACCESS SHARE MODE")

    @contextmanager
    def _snapshot(self, postgres_opening: str) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ").exec_driver_sql(postgres_opening)
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits at the end of the block."""
        try:
            with self.engine.begin() as connection:
                if self.file:
                    # Upgrading a read to a write fails at once where this waits its turn.
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    self._locks.fence(connection)
                yield connection
        except FAILURES as error:
            if isinstance(_cause(error), psycopg.errors.ReadOnlySqlTransaction):
                self.close()  # after a failover, only a new connection finds the new primary
            raise

    def standing(self, *, wait: bool) -> Connection:
        """A connection to keep, on which each statement commits by itself. Unless it may `wait`,
        it fails at once when SQLite is locked, and must never go back to the pool."""
        connection = self.engine.connect()
        if not self.file:
            return connection.execution_options(isolation_level="AUTOCOMMIT")
        if not wait:
            connection.exec_driver_sql("PRAGMA busy_timeout = 0")
        return connection

    @contextmanager
    def write_chunk(self) -> Iterator[Connection]:
        """One of a long run of writes. SQLite's waiting writers poll, so this leaves them a gap."""
        started = time.monotonic()
        with self.write() as connection:
            if self.file:
                connection.exec_driver_sql("PRAGMA cache_size = -65536")  # KiB, for the indexes' pages
                version = connection.exec_driver_sql("PRAGMA data_version").scalar()  # moves when others commit
                self.writes_alone &= connection.info.setdefault("data_version", version) == version
            yield connection
        if self.file:
            gap = (time.monotonic() - started) / 3
            time.sleep(min(gap, _LONGEST_POLL) if self.writes_alone else gap)

    def lock(self, name: str, *, wait: bool = False) -> AbstractContextManager[None]:
        """Excludes every other process that uses this database. Once it is lost, this thread's writes are refused."""
        if self.file:
            return file_lock(Path(f"{self.file}.{name}.lock"), name, wait)
        return self._locks.holding(self.engine, name, wait)

    def close(self) -> None:
        """Close the idle connections. It connects again if it is used."""
        self.engine.dispose()


def refuses_rows(error: BaseException) -> bool:
    """Whether the database objects to what was written, and would take other rows."""
    if isinstance(cause := _cause(error), psycopg.Error):
        # Classes of SQLSTATE: bad data, a broken constraint, a value past a limit, a trigger's exception.
        return (cause.sqlstate or "")[:2] in ("22", "23", "54", "P0")
    return isinstance(cause, sqlite3.IntegrityError | sqlite3.DataError)


def describe(error: BaseException) -> str:
    """One line on a failure, free of the SQL and its parameters."""
    return str(cause := _cause(error)).strip().partition("\n")[0] or type(cause).__name__


def _cause(error: BaseException) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error
