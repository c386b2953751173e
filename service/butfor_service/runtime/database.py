"""The database as the request path sees it: it answers quickly, or it counts as down."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from butfor.database.database import FAILURES, Database, describe, refuses_rows
from butfor.database.state import hold_state, read_state
from butfor.errors import UnavailableError
from butfor.log.writer import LogEntries
from butfor_service.monitoring import metrics
from butfor_service.runtime.engines import Job, PostgresAccess, SqliteAccess, within
from butfor_service.runtime.patience import within_patience
from butfor_service.runtime.threads import Threads

T = TypeVar("T")

# Of BUTFOR_PATIENCE. A request may read and write, and wait for the batch ahead of it too.
READ_SHARE = 0.6
ADMIN_PATIENCE = 30.0

logger = logging.getLogger(__name__)


class GuardedDatabase:
    """The database behind timeouts and a circuit breaker: what has failed is not waited for again until
    `probe` gets through."""

    def __init__(self, database: Database, patience: float, *, up: bool = True) -> None:
        self.database, self._patience = database, patience
        self.readable = self.writable = up
        self._engine = SqliteAccess(database) if database.file else PostgresAccess(database)
        self._admin, self._aside, self._background = Threads(3), Threads(1), Threads(1)

    async def read(self, job: Job[T]) -> T:
        """A quick read on the request path. Raises UnavailableError if it cannot be had in time."""
        if self.readable:
            try:
                return await _in_time(self._engine.read(job), READ_SHARE * self._patience)
            except UnavailableError:
                self.readable = self.writable = False
        raise _unavailable()

    async def read_aside(self, job: Job[T]) -> T:
        """As `read`, for one that is slow because of whom it is about. It holds up no other, and if it fails, that says
        nothing of the database."""
        if not self.readable:
            raise _unavailable()
        return await _in_time(self._aside.run(partial(within, self.database.read, job)), READ_SHARE * self._patience)

    async def append(self, entries: LogEntries, made_at: int) -> bool:
        """Write to the log. False if nothing was written, because an erasure came first or a row was refused."""
        if self.writable:
            try:
                return await self._engine.append(entries, made_at, self._patience)
            except (*FAILURES, TimeoutError) as error:
                if refuses_rows(error):  # which does not make it down
                    return False
                logger.warning("the database failed: %s", describe(error))
                self.writable = False
        raise _unavailable()

    async def admin_read(self, job: Job[T]) -> T:
        """A read that may take its time, in one snapshot."""
        return await self.admin_run(partial(within, self.database.read, job))

    async def admin_write(self, job: Job[T]) -> T:
        """A transaction that may take its time."""
        return await self.admin_run(partial(within, self.database.write, job))

    async def admin_run(self, job: Callable[[], T]) -> T:
        """Work on the database that makes its own transactions, and may take its time."""
        if not self.database.file:  # a frozen server should not be waited for so long
            await _in_time(self._engine.read(read_state), 2 * self._patience)
        return await _in_time(self._admin.run(job), ADMIN_PATIENCE)

    def in_background(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """Work that may take minutes, and goes on whether or not it is waited for."""
        return self._background.run(job)

    def probe(self) -> None:
        """If the database counts as down, try it again. This blocks, so it is for a thread."""
        if not (self.readable and self.writable):
            self._engine.reconnect()
            within(self.database.read, read_state)
            self.readable = True
            within(self.database.write, hold_state)
            self.writable = True
            logger.info("the database answers again")

    async def aclose(self) -> None:
        """Let go of the connections that it keeps."""
        await self._engine.aclose()


async def _in_time(work: Awaitable[T], patience: float) -> T:
    try:
        return await within_patience(work, patience)
    except (*FAILURES, TimeoutError) as error:
        logger.warning("the database failed: %s", describe(error))
        raise UnavailableError("the database is not answering") from None


def _unavailable() -> UnavailableError:
    metrics.FALLBACKS.labels("database").inc()
    return UnavailableError("the database is not answering")
