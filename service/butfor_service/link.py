"""The database as the request path sees it: it answers quickly, or it counts as down."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from butfor.storage.database import Database, describe
from butfor_service import metrics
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
        self._serving, self._admin = Threads(4), Threads(3)

    async def read(self, job: Callable[[Connection], T]) -> T:
        worth_trying = self.up or bool(self.database.file)  # SQLite's readers never wait for a lock
        reading = partial(_within, self.database.statement, job)
        return await self._promptly(reading, READ_SHARE * self._patience, worth_trying)

    async def write(self, job: Callable[[Connection], T], *, statements: int) -> T:
        scope = self.database.statement if statements == 1 else self.database.write
        return await self._promptly(partial(_within, scope, job), self._patience, self.up)

    async def admin_read(self, job: Callable[[Connection], T]) -> T:
        return await self._patiently(partial(_within, self.database.read, job))

    async def admin_write(self, job: Callable[[Connection], T]) -> T:
        return await self._patiently(partial(_within, self.database.write, job))

    def probe(self) -> None:
        if not self.up:
            _within(self.database.write, _ping)
            log.info("the database answers again")
            self.up = True

    async def _promptly(self, job: Callable[[], T], patience: float, worth_trying: bool) -> T:
        if worth_trying:
            try:
                return await self._serving.run(job, patience)
            except (SQLAlchemyError, TimeoutError) as error:
                log.warning("going on without the database: %s", describe(error))
                self.up = False
        metrics.FALLBACKS.labels("database").inc()
        raise UnavailableError("the database is not answering")

    async def _patiently(self, job: Callable[[], T]) -> T:
        try:
            await self._serving.run(
                partial(_within, self.database.statement, _ping), 2 * self._patience
            )
            return await self._admin.run(job, ADMIN_PATIENCE)
        except (SQLAlchemyError, TimeoutError) as error:
            log.warning("an admin call failed: %s", describe(error))
            raise UnavailableError("the database is not answering") from None


def _within(
    scope: Callable[[], AbstractContextManager[Connection]], job: Callable[[Connection], T]
) -> T:
    with scope() as connection:
        return job(connection)


def _ping(connection: Connection) -> None:
    connection.exec_driver_sql("SELECT 1")
