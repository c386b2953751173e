"""The database as the request path sees it: it answers quickly, or it counts as down."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection

from butfor.storage import log as log_rows
from butfor.storage.database import FAILURES, Database, describe
from butfor.storage.log import Entries
from butfor.storage.rows import driver
from butfor_service import metrics
from butfor_service.journal.wire import Wires
from butfor_service.threads import Threads
from butfor_service.web.problems import UnavailableError

T = TypeVar("T")

# Of BUTFOR_PATIENCE. A request may read and write, and wait for the batch ahead of it too.
READ_SHARE = 0.6
ADMIN_PATIENCE = 30.0

log = logging.getLogger(__name__)


class Link:
    def __init__(self, database: Database, patience: float) -> None:
        self.database, self._patience = database, patience
        self.up = True  # once down, it is not waited for again until `probe` gets through
        self._serving, self._admin = Threads(2), Threads(3)
        self._local, self._loop_thread = threading.local(), threading.get_ident()
        self._wires = None if database.file else Wires(database.conninfo)

    async def read(self, job: Callable[[Connection], T]) -> T:
        if not self.database.file:
            on_a_thread = partial(self._serving.run, partial(self._standing, job))
            return await self._promptly(on_a_thread, READ_SHARE * self._patience)
        try:
            return self._standing(job)  # SQLite's readers wait for no lock, so need no thread
        except FAILURES:
            raise _unavailable() from None

    async def append(self, entries: Entries) -> None:
        if self._wires:
            return await self._promptly(partial(self._wires.append, entries), self._patience)
        write: Callable[[], None] = partial(self._standing, partial(_append_to_sqlite, entries=entries))
        if self.up and len(entries) == 1:
            # A lone row means that nothing else is waiting, and a thread would double its time.
            with suppress(*FAILURES):
                write()
                return None
        return await self._promptly(partial(self._serving.run, write), self._patience)

    async def admin_read(self, job: Callable[[Connection], T]) -> T:
        return await self._patiently(partial(_within, self.database.read, job))

    async def admin_write(self, job: Callable[[Connection], T]) -> T:
        return await self._patiently(partial(_within, self.database.write, job))

    def close(self) -> None:
        if self._wires:
            self._wires.close()

    def probe(self) -> None:
        if not self.up:
            _within(self.database.write, _ping)
            log.info("the database answers again")
            self.up = True

    def _standing(self, job: Callable[[Connection], T]) -> T:
        kept = vars(self._local)
        connection = kept.pop("connection", None) or self._connect()
        try:
            result = job(connection)
        except BaseException:
            connection.invalidate()
            connection.close()
            raise
        kept["connection"] = connection
        return result

    def _connect(self) -> Connection:
        on_the_loop = threading.get_ident() == self._loop_thread
        return self.database.standing(wait=not on_the_loop)

    async def _promptly(self, start: Callable[[], Awaitable[T]], patience: float) -> T:
        if self.up:
            try:
                async with asyncio.timeout(patience):
                    return await start()
            except (*FAILURES, TimeoutError) as error:
                log.warning("going on without the database: %s", describe(error))
                self.up = False
        raise _unavailable()

    async def _patiently(self, job: Callable[[], T]) -> T:
        try:
            if not self.database.file:  # a frozen server should not be waited for so long
                async with asyncio.timeout(2 * self._patience):
                    await self._serving.run(partial(_within, self.database.read, _ping))
            async with asyncio.timeout(ADMIN_PATIENCE):
                return await self._admin.run(job)
        except (*FAILURES, TimeoutError) as error:
            log.warning("an admin call failed: %s", describe(error))
            raise _unavailable() from None


def _unavailable() -> UnavailableError:
    metrics.FALLBACKS.labels("database").inc()
    return UnavailableError("the database is not answering")


def _within(scope: Callable[[], AbstractContextManager[Connection]], job: Callable[[Connection], T]) -> T:
    with scope() as connection:
        return job(connection)


def _append_to_sqlite(connection: Connection, entries: Entries) -> None:
    with driver(connection) as transaction:
        if entries.statements > 1:  # a thread waits for the interpreter after each, so spare two
            transaction.execute("BEGIN IMMEDIATE")
        log_rows.append(connection, entries)


def _ping(connection: Connection) -> None:
    connection.exec_driver_sql("SELECT 1")
