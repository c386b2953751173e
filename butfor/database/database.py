"""Connections, transactions and locks, alike on SQLite and Postgres."""

import fcntl
import sqlite3
import time
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Self

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, Engine, create_engine, event, func, inspect, select, text
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from butfor.database import schema
from butfor.errors import ButforError
from butfor.settings import Settings

FAILURES = (SQLAlchemyError, sqlite3.Error, psycopg.Error)  # bulk writes go around SQLAlchemy

_LONGEST_POLL = 0.11  # seconds; a writer that waits for SQLite tries again at least this often


class BusyError(ButforError):
    """Another process holds the lock."""


class Database:
    """The one database, SQLite or Postgres, that the settings name."""

    def __init__(self, settings: Settings) -> None:
        """Connects lazily and checks nothing; most callers want `Database.open`."""
        url = settings.database_url.get_secret_value() if settings.database_url else None
        self.file: Path | None = None
        if url is None or url.startswith("sqlite:///"):
            self.file = Path(url.removeprefix("sqlite:///")) if url else settings.home / "butfor.db"
            self.engine = _sqlite(self.file)
        elif url.startswith(("postgresql://", "postgres://")):
            self.conninfo = _conninfo(url)
            self.engine = _postgres(self.conninfo)
        else:
            raise ButforError("BUTFOR_DATABASE_URL must start with postgresql:// or sqlite:///")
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
        with self.read() as connection:
            if not self.file and (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
                raise ButforError(f"the database is in {encoding}, which cannot hold every id: create it in UTF8")
            if not inspect(connection).has_table("alembic_version"):
                return None
            found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if found and found > schema.VERSION:
            raise ButforError(f"the database has format {found}, from a newer butfor: upgrade")
        return found

    def migrate(self) -> None:
        """Create the tables, or bring them up to date."""
        from butfor_migrations import upgrade

        with self.lock("migration", wait=True), self.write() as connection:
            upgrade(connection)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one snapshot throughout."""
        with self.engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits at the end of the block."""
        with self.engine.begin() as connection:
            if self.file:
                # Upgrading a read to a write fails at once where this waits its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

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
        """Excludes every other process that uses this database, and dies with this one."""
        return self._file_lock(name, wait) if self.file else self._advisory_lock(name, wait)

    @contextmanager
    def _file_lock(self, name: str, wait: bool) -> Iterator[None]:
        with Path(f"{self.file}.{name}.lock").open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another {name} is running on this database") from None
            yield

    @contextmanager
    def _advisory_lock(self, name: str, wait: bool) -> Iterator[None]:
        # Held by an open transaction, since a pooler may hand a session's locks to anyone.
        take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
        with self.engine.begin() as connection:
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            if connection.scalar(select(take(_lock_key(name)))) is False:
                raise BusyError(f"another {name} is running on this database")
            yield

    def close(self) -> None:
        """Close the idle connections. It connects again if it is used."""
        self.engine.dispose()


def lock_until_commit(connection: Connection, name: str) -> None:
    """Wait for every other write that has taken this lock. SQLite's writes take turns as it is."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_lock_key(name)})")


def _lock_key(name: str) -> int:
    return zlib.crc32(f"butfor {name}".encode())


def refuses_rows(error: BaseException) -> bool:
    """Whether the database objects to what was written, and would take other rows."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    if isinstance(cause, psycopg.Error):
        # Classes of SQLSTATE: bad data, a broken constraint, a value past a limit, a trigger's exception.
        return (cause.sqlstate or "")[:2] in ("22", "23", "54", "P0")
    return isinstance(cause, sqlite3.IntegrityError | sqlite3.DataError)


def describe(error: BaseException) -> str:
    """One line on a failure, free of the SQL and its parameters."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    return str(cause).strip().partition("\n")[0] or type(cause).__name__


def _sqlite(file: Path) -> Engine:
    file.parent.mkdir(parents=True, exist_ok=True)

    def connect() -> sqlite3.Connection:
        return sqlite3.connect(file, timeout=60, isolation_level=None, check_same_thread=False)

    engine = create_engine("sqlite:///butfor", creator=connect, hide_parameters=True)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            with Path(f"{file}.journal.lock").open("w") as turn:
                fcntl.flock(turn, fcntl.LOCK_EX)  # the switch does not wait for a rival's
                connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _conninfo(url: str) -> str:
    # Without these, a server that has vanished holds a connection for a quarter of an hour.
    patience = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
    try:
        return make_conninfo("", **(patience | conninfo_to_dict(url) | {"client_encoding": "UTF8"}))
    except psycopg.ProgrammingError:
        raise ButforError("BUTFOR_DATABASE_URL is not a URL that psql would take") from None


def _postgres(conninfo: str) -> Engine:
    # Nothing is prepared on the server, so PgBouncer's transaction mode needs no setting.
    return create_engine(
        "postgresql+psycopg://", creator=lambda: psycopg.connect(conninfo, prepare_threshold=None), hide_parameters=True
    )
