"""One process's parts, put together for as long as it serves."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from random import Random

from butfor.database.database import FAILURES, Database, describe
from butfor.log.history import HistoryTypes
from butfor.model.store import ModelStore
from butfor.policy.exploration import Exploration
from butfor.settings import Settings
from butfor_service.admin.gauges import Gauges
from butfor_service.admin.lift import CurrentLift
from butfor_service.feedback.recorder import Recorder
from butfor_service.history.cache import HistoryCache
from butfor_service.history.histories import Histories
from butfor_service.journal.drain import RETRY_SECONDS, Drain
from butfor_service.journal.journal import Journal
from butfor_service.journal.spool import SET_ASIDE, Spool
from butfor_service.monitoring import metrics
from butfor_service.people.linker import Linker
from butfor_service.recommendations.describer import Describer
from butfor_service.recommendations.recommender import Recommender
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.threads import repeat
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import shared_state

DRAIN_SECONDS = 0.5

logger = logging.getLogger(__name__)


@asynccontextmanager
async def running(settings: Settings, rng: Random) -> AsyncIterator[dict[str, object]]:
    """Builds the parts and starts their threads. Yields the state through which routes reach them."""
    database, stopped = Database(settings), threading.Event()
    watcher = await _first_look(database, settings)
    guarded = GuardedDatabase(database, settings.patience)
    spool, set_aside = Spool(settings.home), Spool(settings.home, SET_ASIDE)
    cache = None
    if settings.redis_url:
        cache = HistoryCache(settings.redis_url.get_secret_value(), settings.patience, watcher.controls.state.namespace)
    histories = Histories(guarded, cache, HistoryTypes(settings.reward_events, settings.goal_events))
    journal, loop = Journal(guarded, spool), asyncio.get_running_loop()
    linker = Linker(guarded, histories, journal)

    def note_drained_links(pairs: set[tuple[str, str]]) -> None:
        asyncio.run_coroutine_threadsafe(histories.note_links(pairs, watcher.controls), loop)

    drain = Drain(database, spool, set_aside, note_drained_links)

    def reconnect_and_drain() -> None:
        guarded.probe()
        drain.run()

    metrics.start_at_zero()
    watcher.follow(stopped)
    repeat(reconnect_and_drain, DRAIN_SECONDS, stopped)
    repeat(journal.recover, DRAIN_SECONDS, stopped)
    retry_now = repeat(drain.retry, RETRY_SECONDS, stopped)
    retry_now()
    try:
        yield shared_state(
            settings,
            watcher,
            guarded,
            journal,
            histories,
            Recommender(settings, watcher, histories, linker, journal, Describer(guarded), rng),
            Recorder(settings, watcher, histories, linker, journal),
            CurrentLift(settings, watcher, guarded),
            Gauges(settings, watcher, guarded, spool, set_aside),
        )
    finally:
        stopped.set()
        metrics.SHUTDOWNS.inc()
        await guarded.aclose()
        if cache:
            await cache.aclose()


async def _first_look(database: Database, settings: Settings) -> Watcher:
    """A worker that is replaced during an outage takes no requests until it has the catalogue."""
    store, exploration = ModelStore(settings), Exploration(settings.epsilon, settings.explore, settings.shortlist)
    while True:
        try:
            return Watcher(database, store, exploration)
        except FAILURES as error:
            logger.warning("waiting for the database: %s", describe(error))
            await asyncio.sleep(1)
