"""The database as the request path sees it: it answers quickly, or it counts as down."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from butfor.database.database import FAILURES, Database, describe, refuses_rows
from butfor.database.rows import driver
from butfor.database.state import hold_state, read_state
from butfor.errors import UnavailableError
from butfor.log.writer import Entries, append_unless_overtaken
from butfor_service.monitoring import metrics
from butfor_service.runtime.postgres import PostgresWriter
from butfor_service.runtime.threads import Threads

T = TypeVar("T")
Job = Callable[[Connection], T]

# Of BUTFOR_PATIENCE. A request may read and write, and wait for the batch ahead of it too.
READ_SHARE = 0.6
ADMIN_PATIENCE = 30.0

logger = logging.getLogger(__name__)


class GuardedDatabase:
    """The database behind timeouts and a circuit breaker: what has failed is not waited for again until
    `probe` gets through."""

    def __init__(self, database: Database, patience: float) -> None:
        self.database, self._patience = database, patience
        self.readable = self.writable = True
        self._serving, self._admin = Threads(2), Threads(3)
        self._engine = (_Sqlite if database.file else _Postgres)(database, self._serving)

    async def read(self, job: Job[T]) -> T:
        """A quick read on the request path. Raises UnavailableError if it cannot be had in time."""
        if self.readable:
            try:
                return await _in_time(self._engine.read(job), READ_SHARE * self._patience)
            except UnavailableError:
                self.readable = self.writable = False
        raise _unavailable()

    async def append(self, entries: Entries, made_at: int) -> bool:
        """Write to the log. False if nothing was written, because an erasure came first or a row was refused."""
        if self.writable:
            try:
                return await _in_time(self._unless_refused(entries, made_at), self._patience)
            except UnavailableError:
                self.writable = False
        raise _unavailable()

    async def admin_read(self, job: Job[T]) -> T:
        """A read that may take its time, in one snapshot."""
        return await self._patiently(partial(_within, self.database.read, job))

    async def admin_write(self, job: Job[T]) -> T:
        """A transaction that may take its time."""
        return await self._patiently(partial(_within, self.database.write, job))

    def probe(self) -> None:
        """If the database counts as down, try it again. This blocks, so it is for a thread."""
        if not (self.readable and self.writable):
            _within(self.database.read, read_state)
            self.readable = True
            _within(self.database.write, hold_state)
            self.writable = True
            logger.info("the database answers again")

    async def close(self) -> None:
        """Let go of the connections that it keeps."""
        await self._engine.close()

    async def _unless_refused(self, entries: Entries, made_at: int) -> bool:
        """A database that refuses a row is not down."""
        try:
            return await self._engine.append(entries, made_at)
        except FAILURES as error:
            if not refuses_rows(error):
                raise
            return False

    async def _patiently(self, job: Callable[[], T]) -> T:
        if not self.database.file:  # a frozen server should not be waited for so long
            await _in_time(self._engine.read(read_state), 2 * self._patience)
        return await _in_time(self._admin.run(job), ADMIN_PATIENCE)


class _Sqlite:
    """On the event loop, where a thread would take longer than the work, unless there is a lock to wait for."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self._database, self._threads = database, threads
        self._connection = database.standing(wait=False)

    async def close(self) -> None:
        self._connection.invalidate()

    async def read(self, job: Job[T]) -> T:
        return job(self._connection)

    async def append(self, entries: Entries, made_at: int) -> bool:
        job = partial(append_unless_overtaken, entries=entries, made_at=made_at)
        with suppress(*FAILURES), driver(self._connection) as transaction:
            transaction.execute("BEGIN IMMEDIATE")
            return job(self._connection)
        return await self._threads.run(partial(_within, self._database.write, job))


class _Postgres:
    """Reads run on threads, each of which keeps a connection."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self._database, self._threads, self._local = database, threads, threading.local()
        writer = PostgresWriter(database.conninfo)
        self.append, self.close = writer.append, writer.close

    async def read(self, job: Job[T]) -> T:
        return await self._threads.run(partial(self._read, job))

    def _read(self, job: Job[T]) -> T:
        if kept := vars(self._local).pop("connection", None):
            with suppress(*FAILURES):  # it may have been dropped while idle, which is no outage
                return self._on(kept, job)
        return self._on(self._database.standing(wait=True), job)

    def _on(self, connection: Connection, job: Job[T]) -> T:
        try:
            result = job(connection)
        except BaseException:
            connection.invalidate()
            connection.close()
            raise
        self._local.connection = connection
        return result


async def _in_time(work: Awaitable[T], patience: float) -> T:
    try:
        async with asyncio.timeout(patience):
            return await work
    except (*FAILURES, TimeoutError) as error:
        logger.warning("the database failed: %s", describe(error))
        raise UnavailableError("the database is not answering") from None


def _unavailable() -> UnavailableError:
    metrics.FALLBACKS.labels("database").inc()
    return UnavailableError("the database is not answering")


def _within(scope: Callable[[], AbstractContextManager[Connection]], job: Job[T]) -> T:
    with scope() as connection:
        return job(connection)
