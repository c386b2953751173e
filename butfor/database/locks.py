"""Locks that exclude other processes, and die with their own."""

import fcntl
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import SQLAlchemyError

from butfor.errors import ButforError

STAY_OPEN = "SET LOCAL idle_in_transaction_session_timeout = 0"  # for a transaction that waits while butfor works


class BusyError(ButforError):
    """Another process holds the lock."""

    def __init__(self, name: str) -> None:
        super().__init__(f"another {name} is running on this database")


class LockLostError(ButforError):
    """The connection that held a lock has ended, so that another process may have it by now."""


@contextmanager
def file_lock(path: Path, name: str, wait: bool) -> Iterator[None]:
    """For SQLite."""
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BusyError(name) from None
        yield


class AdvisoryLocks(threading.local):
    """Those that this thread holds in Postgres. Each is held by an open transaction, since a pooler may hand a
    session's locks to anyone.

    A lock can be lost while its holder works on. So each of the holder's writes takes the lock's *fence*, and only
    then checks that the lock is still held; and a new holder first waits for the fence.
    """

    def __init__(self) -> None:
        self._holders: dict[str, Connection] = {}

    @contextmanager
    def holding(self, engine: Engine, name: str, wait: bool) -> Iterator[None]:
        """Take one for the length of the block."""
        take = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
        connection = engine.connect()
        try:
            connection.exec_driver_sql(STAY_OPEN)
            if connection.scalar(select(take(_key(name)))) is False:
                raise BusyError(name)
            with connection.begin_nested() as moment:
                lock_until_commit(connection, f"{name} fence")
                moment.rollback()
            self._holders[name] = connection
            try:
                yield
            finally:
                del self._holders[name]
        finally:
            with suppress(SQLAlchemyError):  # then it is let go already, and what was done under it stands
                connection.close()

    def fence(self, write: Connection) -> None:
        """At the start of a write."""
        for name, holder in self._holders.items():
            write.execute(select(func.pg_advisory_xact_lock_shared(_key(f"{name} fence"))))
            try:
                holder.exec_driver_sql("SELECT")
            except SQLAlchemyError:
                raise LockLostError(f"this {name} lost its lock on the database, and stopped: run it again") from None


def lock_until_commit(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Wait for every other write that has taken this lock, unless both share it. SQLite's take turns as it is."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock{'_shared' * shared}({_key(name)})")


def _key(name: str) -> int:
    return zlib.crc32(f"butfor {name}".encode())
