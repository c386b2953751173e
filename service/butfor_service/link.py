"""The database as the request path sees it: it answers quickly, or it counts as down."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from butfor.storage.database import FAILURES, Database, describe
from butfor.storage.log import Entries, append_unless_overtaken
from butfor.storage.rows import driver
from butfor.storage.state import hold_state, read_state
from butfor_service import metrics
from butfor_service.journal.wire import Wires
from butfor_service.threads import Threads
from butfor_service.web.problems import UnavailableError

T = TypeVar("T")
Job = Callable[[Connection], T]

# Of BUTFOR_PATIENCE. A request may read and write, and wait for the batch ahead of it too.
READ_SHARE = 0.6
ADMIN_PATIENCE = 30.0

log = logging.getLogger(__name__)


class Link:
    """What has failed is not waited for again until `probe` gets through."""

    def __init__(self, database: Database, patience: float) -> None:
        self.database, self._patience = database, patience
        self.readable = self.writable = True
        self._serving, self._admin = Threads(2), Threads(3)
        self._engine = (_Sqlite if database.file else _Postgres)(database, self._serving)
        self.close = self._engine.close

    async def read(self, job: Job[T]) -> T:
        if self.readable:
            try:
                return await _in_time(self._engine.read(job), READ_SHARE * self._patience)
            except UnavailableError:
                self.readable = self.writable = False
        raise _unavailable()

    async def append(self, entries: Entries, made_at: int) -> bool:
        """False if an erasure came first, and nothing was written."""
        if self.writable:
            try:
                return await _in_time(self._engine.append(entries, made_at), self._patience)
            except UnavailableError:
                self.writable = False
        raise _unavailable()

    async def admin_read(self, job: Job[T]) -> T:
        return await self._patiently(partial(_within, self.database.read, job))

    async def admin_write(self, job: Job[T]) -> T:
        return await self._patiently(partial(_within, self.database.write, job))

    def probe(self) -> None:
        if not (self.readable and self.writable):
            _within(self.database.read, read_state)
            self.readable = True
            _within(self.database.write, hold_state)
            self.writable = True
            log.info("the database answers again")

    async def _patiently(self, job: Callable[[], T]) -> T:
        if not self.database.file:  # a frozen server should not be waited for so long
            await _in_time(self._engine.read(read_state), 2 * self._patience)
        return await _in_time(self._admin.run(job), ADMIN_PATIENCE)


class _Sqlite:
    """On the event loop, where a thread would take longer than the work, unless there is a lock to wait for."""

    def __init__(self, database: Database, threads: Threads) -> None:
        self._database, self._threads = database, threads
        self._connection = database.standing(wait=False)
        self.close = self._connection.invalidate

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
        wires = Wires(database.conninfo)
        self.append, self.close = wires.append, wires.close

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
        log.warning("the database failed: %s", describe(error))
        raise UnavailableError("the database is not answering") from None


def _unavailable() -> UnavailableError:
    metrics.FALLBACKS.labels("database").inc()
    return UnavailableError("the database is not answering")


def _within(scope: Callable[[], AbstractContextManager[Connection]], job: Job[T]) -> T:
    with scope() as connection:
        return job(connection)
