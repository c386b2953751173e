"""The fastest way for the request path to read and write each kind of database.

Both classes offer the same methods, and only `GuardedDatabase` calls them.
"""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from butfor.database.database import FAILURES, Database
from butfor.database.rows import driver_connection
from butfor.log.writer import LogEntries, append_unless_overtaken
from butfor_service.runtime.idle import IdleConnections
from butfor_service.runtime.postgres_writer import PostgresWriter
from butfor_service.runtime.threads import DaemonThreadPool
from butfor_service.runtime.timeouts import with_timeout

LOCK_POLL_SECONDS = 0.002  # between tries for SQLite's write lock
POSTGRES_THREADS = 2

T = TypeVar("T")


class SqliteAccess:
    """The request path's access to SQLite. It works on the event loop, as a thread would take longer than the work."""

    def __init__(self, database: Database) -> None:
        self._connection = database.autocommit_connection(wait=False)

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Call `work` with the open connection, and return its result. In SQLite a reader never waits for a lock."""
        return work(self._connection)

    async def append(self, entries: LogEntries, made_at: int, timeout_seconds: float) -> bool:
        """Write rows to the log unless anyone has been erased since `made_at`, and return whether they were written.

        Raises TimeoutError if the write lock cannot be had within `timeout_seconds`.
        """
        return await with_timeout(self._append_when_unlocked(entries, made_at), timeout_seconds)

    def reconnect(self) -> None:
        """Do nothing, since a database file never moves to another server."""

    async def aclose(self) -> None:
        """Close the open connection."""
        self._connection.invalidate()

    async def _append_when_unlocked(self, entries: LogEntries, made_at: int) -> bool:
        """Poll for the write lock, and then write.

        SQLite's own waiting backs off to 0.1 s, and so misses the gaps between another worker's commits.
        """
        while True:
            try:
                with driver_connection(self._connection) as transaction:
                    transaction.execute("BEGIN IMMEDIATE")
                    return append_unless_overtaken(self._connection, entries, made_at)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            await asyncio.sleep(LOCK_POLL_SECONDS)


class PostgresAccess:
    """The request path's access to Postgres.

    Writes are made from the event loop. Reads run on threads, which take turns at connections that stay open.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._threads = DaemonThreadPool(POSTGRES_THREADS)
        self._writer = PostgresWriter(database.hosts)
        self._idle = IdleConnections[Connection]()

    async def read(self, work: Callable[[Connection], T]) -> T:
        """Call `work` with a connection on a thread, and return its result. Each statement has its own snapshot."""
        return await self._threads.run(partial(self._read, work))

    async def append(self, entries: LogEntries, made_at: int, timeout_seconds: float) -> bool:
        """Write rows to the log unless anyone has been erased since `made_at`, and return whether they were written.

        Raises TimeoutError after `timeout_seconds`, and the rows may then land all the same.
        """
        if not entries.links:
            return await self._writer.append(entries, made_at, timeout_seconds)

        def write() -> bool:  # links take several statements, and so a transaction on a thread
            with self._database.write() as connection:
                return append_unless_overtaken(connection, entries, made_at)

        return await with_timeout(self._threads.run(write), timeout_seconds)

    def reconnect(self) -> None:
        """Find the server afresh, since a failover may have replaced it, and drop idle connections. This blocks."""
        self._database.hosts.disconnect_from_other_servers()
        self._close_idle()
        self._database.close()

    async def aclose(self) -> None:
        """Close the idle connections. One that is in use is left to its thread."""
        await self._writer.aclose()
        self._close_idle()

    def _read(self, work: Callable[[Connection], T]) -> T:
        """Do the work on an idle connection, or on a fresh one if none is idle or the idle one fails."""
        if connection := self._idle.take():
            with suppress(*FAILURES):  # a connection that was dropped while idle is no outage
                return self._read_on(connection, work)
        return self._read_on(self._database.autocommit_connection(wait=True), work)

    def _read_on(self, connection: Connection, work: Callable[[Connection], T]) -> T:
        """Do the work, and keep the connection for the next read only if the work succeeds."""
        try:
            result = work(connection)
        except BaseException:
            _discard(connection)
            raise
        self._idle.put_back(connection)
        return result

    def _close_idle(self) -> None:
        for connection in self._idle.take_all():
            _discard(connection)


def _discard(connection: Connection) -> None:
    """Close a connection for good, rather than hand it back to SQLAlchemy's pool."""
    connection.invalidate()
    connection.close()
