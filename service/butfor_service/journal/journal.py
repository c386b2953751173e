"""Rows go to the database, or else to the spool and from there to the database.

A write that timed out may land after all, and a drain may be killed before it clears the spool.
Every row has its key from the start, so it is stored exactly once whatever happens.
"""

import logging
import sqlite3
from contextlib import suppress
from functools import partial

from butfor.errors import UnavailableError
from butfor.log.writer import LogEntries
from butfor_service.journal.spool import Spool
from butfor_service.monitoring import metrics
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.threads import DaemonThreadPool
from butfor_service.runtime.timeouts import with_timeout

SPOOL_PATIENCE = 2.0

logger = logging.getLogger(__name__)


class Journal:
    """Makes a worker's rows durable before it answers."""

    def __init__(self, database: GuardedDatabase, spool: Spool) -> None:
        self._database, self.spool = database, spool
        self.writable = True  # whether the last write got anywhere
        self._spooler = DaemonThreadPool(1)

    async def write(self, entries: LogEntries, made_at: int) -> None:
        """Returns once the rows are durable."""
        if not entries:
            return
        stored = False
        with suppress(UnavailableError):
            stored = await self._database.append(entries, made_at)
        if not stored:
            await self._spool(entries)
        self.writable = True

    async def _spool(self, entries: LogEntries) -> None:
        try:
            await with_timeout(self._spooler.run(partial(self.spool.add, entries)), SPOOL_PATIENCE)
        except (sqlite3.Error, TimeoutError) as error:
            if self.writable:
                logger.error("refusing requests, as the spool cannot be written: %r", error)
            self.writable = False
            metrics.REFUSED.labels("not_durable").inc(len(entries.recommendations) or 1)
            raise UnavailableError("neither the database nor the spool can be written") from None
        metrics.SPOOLED.inc(len(entries))

    def recover(self) -> None:
        """Try a disk that has failed again. A worker that is not ready gets no requests, so it has to find out by
        itself."""
        if not self.writable:
            if not self._database.writable or self._database.database.file:
                self.spool.add(LogEntries())
            self.writable = True
