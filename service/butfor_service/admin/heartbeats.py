"""Heartbeats: every worker of every replica writes its state to the database, so that any of them can tell of all."""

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
from butfor_service.runtime.lanes import ADMIN_WRITE
from butfor_service.runtime.watcher import Watcher

SEND_EVERY = 5 * SECOND
SILENT_AFTER = 30 * SECOND  # a worker whose latest heartbeat is older than this is reported as silent
FORGOTTEN_AFTER = 5 * MINUTE
WITHDRAW_TIMEOUT_SECONDS = 1

_REPLACE_EARLIER = "(worker) DO UPDATE SET at = excluded.at, body = excluded.body"


class HeartbeatSender:
    """The sender of one worker's heartbeats, which say what the worker serves and how its traffic and spool fare.

    The spool is the local file in which log rows wait for the database. `set_aside` holds the rows that the database
    has refused.
    """

    def __init__(
        self, watcher: Watcher, database: GuardedDatabase, traffic: RecentTraffic, *, spool: Spool, set_aside: Spool
    ) -> None:
        self._watcher = watcher
        self._database = database
        self._traffic = traffic
        self._spool = spool
        self._set_aside = set_aside
        self._sent_at = 0
        self._sent_models: object = None  # the version and the faults of which the last heartbeat told

    def current_heartbeat(self) -> Heartbeat:
        """Return a record of this worker's model, recent calls and unstored log rows right now, without storing it."""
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
            calls=self._traffic.calls(),
        )

    def send_if_due(self) -> None:
        """Store this worker's heartbeat, if the last one is five seconds old or the worker's models have changed.

        The heartbeats of workers that have long been silent are deleted with it. Nothing is done while the database
        takes no writes. This blocks, so it is for a thread.
        """
        model = self._watcher.policies.model
        models = (model.version if model else None, self._watcher.model_faults)
        is_due = now() - self._sent_at >= SEND_EVERY or models != self._sent_models
        if not (is_due and self._database.writable):
            return
        heartbeat = self.current_heartbeat()
        row = {"worker": heartbeat.name, "at": heartbeat.at, "body": heartbeat.model_dump_json()}
        with self._database.database.write() as connection:
            insert_rows(connection, heartbeats, [row], _REPLACE_EARLIER)
            connection.execute(delete(heartbeats).where(heartbeats.c.at < heartbeat.at - FORGOTTEN_AFTER))
        self._sent_at = heartbeat.at
        self._sent_models = models

    async def withdraw(self) -> None:
        """Try to delete this worker's stored heartbeat, so that an orderly stop is not reported as a silent worker."""
        delete_own = delete(heartbeats).filter_by(worker=self.current_heartbeat().name)
        if self._database.writable:
            with suppress(UnavailableError, TimeoutError):
                deleting = self._database.run(ADMIN_WRITE, lambda connection: connection.execute(delete_own))
                await asyncio.wait_for(deleting, WITHDRAW_TIMEOUT_SECONDS)


def read_heartbeats(connection: Connection) -> list[Heartbeat]:
    """Return the latest heartbeat of every worker, on any replica, that has sent one in the last five minutes."""
    recent = select(heartbeats.c.body).where(heartbeats.c.at >= now() - FORGOTTEN_AFTER)
    return [Heartbeat.model_validate_json(body) for body in connection.scalars(recent)]
