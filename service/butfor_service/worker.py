"""One process's parts, wired together for as long as it serves."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random

from fastapi import Request

from butfor.model.store import ModelStore
from butfor.settings import Settings
from butfor.storage.database import FAILURES, Database, describe
from butfor_service import metrics
from butfor_service.activity.activity import Activity
from butfor_service.activity.in_redis import InRedis
from butfor_service.batching import Batcher
from butfor_service.feedback.recorder import Recorder
from butfor_service.journal.journal import Journal
from butfor_service.journal.spool import Spool
from butfor_service.link import Link
from butfor_service.live import Live
from butfor_service.recommendations.recommender import Recommender
from butfor_service.threads import repeat

LARGEST_BATCH = 128
DRAIN_SECONDS = 0.5

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, settings: Settings, database: Database, live: Live) -> None:
        self.settings, self.live, self.link = settings, live, Link(database, settings.patience)
        self.journal = Journal(self.link, Spool(settings.home))
        redis = None
        if settings.redis_url:
            url = settings.redis_url.get_secret_value()
            redis = InRedis(url, settings.patience, live.controls.state.label)
        self.activity = Activity(self.link, redis, [*settings.reward_events, *settings.goal_events])
        # Seeded by the operating system, so no worker or restart repeats another's draws.
        self.recommender = Recommender(settings, live, self.activity, self.journal, Random())
        self.recommendations = Batcher(self.recommender.recommend, LARGEST_BATCH)
        recorder = Recorder(settings, live, self.activity, self.journal)
        self.feedback = Batcher(recorder.record, LARGEST_BATCH)

    async def catch_up(self, revision: int) -> None:
        """Wait a moment, so that a caller's next request to this worker sees their change."""
        deadline = time.monotonic() + 2
        while self.live.stock.revision < revision and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)


def worker_of(request: Request) -> Worker:
    worker: Worker = request.scope["state"]["worker"]
    return worker


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Worker]:
    database, stopped = Database(settings), threading.Event()
    worker = Worker(settings, database, await _first_look(database, ModelStore(settings)))
    metrics.start_at_zero()
    worker.live.follow(stopped)
    for step in worker.journal.drain, worker.journal.recover:
        repeat(step, DRAIN_SECONDS, stopped)
    try:
        yield worker
    finally:
        stopped.set()
        metrics.SHUTDOWNS.inc()
        worker.link.close()
        if worker.activity.redis:
            await worker.activity.redis.close()


async def _first_look(database: Database, store: ModelStore) -> Live:
    """A worker that is replaced during an outage takes no requests until it has the catalogue."""
    while True:
        try:
            return Live(database, store)
        except FAILURES as error:
            log.warning("waiting for the database: %s", describe(error))
            await asyncio.sleep(1)
