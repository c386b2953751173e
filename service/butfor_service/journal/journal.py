"""Rows go to the database, or else to the spool and from there to the database.

A write that timed out may land after all, and a drain may be killed before it clears the spool.
Every row has its key from the start, so it is stored exactly once whatever happens.
"""

import asyncio
import logging
import sqlite3
from contextlib import suppress
from functools import partial

from butfor.storage.erasure import Tombstones
from butfor.storage.log import Entries, append
from butfor.storage.state import hold_state
from butfor_service import metrics
from butfor_service.journal.spool import Spool
from butfor_service.link import Link
from butfor_service.threads import Threads
from butfor_service.web.problems import UnavailableError

SPOOL_PATIENCE = 2.0

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, link: Link, spool: Spool) -> None:
        self.link, self.spool = link, spool
        self.writable = True  # whether the last write got anywhere
        self._spooler = Threads(1)

    async def write(self, entries: Entries, made_at: int) -> None:
        """Returns once the rows are durable."""
        if not entries:
            return
        stored = False
        with suppress(UnavailableError):
            stored = await self.link.append(entries, made_at)
        if not stored:
            await self._spool(entries)
        self.writable = True

    async def _spool(self, entries: Entries) -> None:
        try:
            async with asyncio.timeout(SPOOL_PATIENCE):
                await self._spooler.run(partial(self.spool.add, entries))
        except (sqlite3.Error, TimeoutError) as error:
            if self.writable:
                log.error("refusing requests, as the spool cannot be written: %r", error)
            self.writable = False
            metrics.REFUSED.labels("not_durable").inc(len(entries.recommendations) or 1)
            raise UnavailableError("neither the database nor the spool can be written") from None
        metrics.SPOOLED.inc(len(entries))

    def recover(self) -> None:
        """A worker that is not ready gets no requests, so it has to find out by itself."""
        if not self.writable:
            if not self.link.writable or self.link.database.file:
                self.spool.add(Entries())
            self.writable = True

    def drain(self) -> None:
        self.link.probe()
        tombstones = Tombstones()
        for waiting in self.spool.waiting():
            with self.link.database.write() as connection:
                hold_state(connection)  # so that an erasure comes wholly before or wholly after
                tombstones = tombstones.updated(connection)
                entries = Entries.joined(waiting.values(), tombstones.surviving)
                append(connection, entries)
            metrics.DRAINED.inc(sum(len(waiting[key]) for key in self.spool.remove(list(waiting))))
