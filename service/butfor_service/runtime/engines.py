"""The quickest way for the request path to read and write each kind of database."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from butfor.database.database import FAILURES, Database
from butfor.database.rows import driver
from butfor.log.writer import LogEntries, append_unless_overtaken
from butfor_service.runtime.postgres_writer import PostgresWriter
from butfor_service.runtime.threads import DaemonThreadPool
from butfor_service.runtime.timeouts import with_timeout

POLL_SECONDS = 0.002  # for SQLite's write lock

T = TypeVar("T")
Job = Callable[[Connection], T]


class SqliteAccess:
    """On the event loop, where a thread would take longer than the work."""

    def __init__(self, database: Database) -> None:
        self._connection = database.standing(wait=False)

    async def read(self, job: Job[T]) -> T:
        """The job's result. Readers never wait for a lock."""
        return job(self._connection)

    async def append(self, entries: LogEntries, made_at: int, patience: float) -> bool:
        """As `append_unless_overtaken`. After `patience` seconds it raises TimeoutError."""
        return await with_timeout(self._append(entries, made_at), patience)

    async def _append(self, entries: LogEntries, made_at: int) -> bool:
        """SQLite's own waiting backs off to 0.1 s, and so misses the gaps between another worker's commits."""
        while True:
            try:
                with driver(self._connection) as transaction:
                    transaction.execute("BEGIN IMMEDIATE")
                    return append_unless_overtaken(self._connection, entries, made_at)
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY"):
                    raise
            await asyncio.sleep(POLL_SECONDS)

    def reconnect(self) -> None:
        """A file is always where it was."""

    async def aclose(self) -> None:
        """Let go of its connection."""
        self._connection.invalidate()


class PostgresAccess:
    """Writes from the event loop. Reads run on threads, which take turns at connections that stay open."""

    def __init__(self, database: Database) -> None:
        self._database, self._threads, self._writer = database, DaemonThreadPool(2), PostgresWriter(database.hosts)
        self._idle: list[Connection] = []

    async def append(self, entries: LogEntries, made_at: int, patience: float) -> bool:
        """As `SqliteAccess.append`. Links take several statements, and so a thread."""
        if not entries.links:
            return await self._writer.append(entries, made_at, patience)
        job = partial(append_unless_overtaken, entries=entries, made_at=made_at)
        return await with_timeout(self._threads.run(partial(within, self._database.write, job)), patience)

    async def read(self, job: Job[T]) -> T:
        """The job's result. Each of its statements has its own snapshot."""
        return await self._threads.run(partial(self._read, job))

    def reconnect(self) -> None:
        """Find the server afresh, as it may be another by now. This blocks."""
        self._database.hosts.leave_the_rest()
        self._drop_idle()
        self._database.close()

    async def aclose(self) -> None:
        """Let go of its connections. One that is in use is left to its thread."""
        await self._writer.aclose()
        self._drop_idle()

    def _drop_idle(self) -> None:
        with suppress(IndexError):
            while True:
                _discard(self._idle.pop())

    def _read(self, job: Job[T]) -> T:
        with suppress(IndexError, *FAILURES):  # there may be none; and one that was dropped while idle is no outage
            return self._on(self._idle.pop(), job)
        return self._on(self._database.standing(wait=True), job)

    def _on(self, connection: Connection, job: Job[T]) -> T:
        try:
            result = job(connection)
        except BaseException:
            _discard(connection)
            raise
        self._idle.append(connection)
        return result


def within(transaction: Callable[[], AbstractContextManager[Connection]], job: Job[T]) -> T:
    """Run a job in `Database.read` or `Database.write`."""
    with transaction() as connection:
        return job(connection)


def _discard(connection: Connection) -> None:
    connection.invalidate()
    connection.close()
