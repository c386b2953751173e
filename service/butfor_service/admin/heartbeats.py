"""Every worker of every replica says how it is in the database, so that any of them can tell of all."""

import asyncio
import os
import socket
from contextlib import suppress

from sqlalchemy import Connection, delete, select

from butfor.database.rows import insert_rows
from butfor.database.schema import heartbeats
from butfor.errors import UnavailableError
from butfor.reports.workers import Heartbeat
from butfor.times import MINUTE, SECOND, now
from butfor_service.journal.spool import Spool
from butfor_service.monitoring.recent import RecentTraffic
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher

EVERY = 5 * SECOND  # and at once when its models change
SILENT_AFTER = 30 * SECOND
FORGOTTEN_AFTER = 5 * MINUTE
LEAVING_SECONDS = 1


class Heartbeats:
    """One worker's part in that."""

    def __init__(
        self, watcher: Watcher, database: GuardedDatabase, spool: Spool, set_aside: Spool, recent: RecentTraffic
    ) -> None:
        self._watcher, self._database, self._recent = watcher, database, recent
        self._spool, self._set_aside = spool, set_aside
        self._sent: tuple[int, object] = 0, None

    def own(self) -> Heartbeat:
        """As of this instant."""
        model = self._watcher.policies.model
        return Heartbeat(
            host=socket.gethostname(),
            process=os.getpid(),
            at=now(),
            model_version=model.version if model else None,
            model_trained_at=model.manifest.created_at if model else None,
            model_faults=dict(self._watcher.model_faults),
            home=str(self._spool.file.parent.resolve()),
            spool_backlog=self._spool.backlog(),
            set_aside=self._set_aside.backlog(),
            calls=self._recent.calls(),
        )

    def send_if_due(self) -> None:
        """This blocks, so it is for a thread."""
        model, (sent_at, sent_models) = self._watcher.policies.model, self._sent
        models = model and model.version, self._watcher.model_faults
        if self._database.writable and (now() - sent_at >= EVERY or models != sent_models):
            beat = self.own()
            row = {"worker": beat.name, "at": beat.at, "body": beat.model_dump_json()}
            with self._database.database.write() as connection:
                insert_rows(
                    connection, heartbeats, [row], "(worker) DO UPDATE SET at = excluded.at, body = excluded.body"
                )
                connection.execute(delete(heartbeats).where(heartbeats.c.at < beat.at - FORGOTTEN_AFTER))
            self._sent = beat.at, models

    async def leave(self) -> None:
        """So that a worker which was told to stop is not missed."""
        own = delete(heartbeats).filter_by(worker=self.own().name)
        if self._database.writable:
            with suppress(UnavailableError, TimeoutError):
                await asyncio.wait_for(self._database.admin_write(lambda each: each.execute(own)), LEAVING_SECONDS)


def read_heartbeats(connection: Connection) -> list[Heartbeat]:
    """Each worker's latest."""
    recent = select(heartbeats.c.body).where(heartbeats.c.at >= now() - FORGOTTEN_AFTER)
    return list(map(Heartbeat.model_validate_json, connection.scalars(recent)))
