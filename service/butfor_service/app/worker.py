"""One process's parts, put together for as long as it serves."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from random import Random

from butfor.database.database import FAILURES, Database, describe
from butfor.log.history import HistoryTypes
from butfor.model.store import ModelStore
from butfor.policy.exploration import Exploration
from butfor.settings import Settings
from butfor_service.admin.gauges import Gauges
from butfor_service.admin.heartbeats import Heartbeats
from butfor_service.admin.lift import CurrentLift
from butfor_service.console.shell.sessions import Sessions
from butfor_service.feedback.recorder import FeedbackRecorder
from butfor_service.history.cache import HistoryCache
from butfor_service.history.histories import HistoryStore
from butfor_service.journal.drain import RETRY_SECONDS, Drain
from butfor_service.journal.journal import Journal
from butfor_service.journal.scrubber import Scrubber
from butfor_service.journal.spool import SET_ASIDE, Spool
from butfor_service.monitoring import metrics
from butfor_service.monitoring.recent import SAMPLE_SECONDS, RecentTraffic
from butfor_service.people.linker import Linker
from butfor_service.recommendations.attributes import AttributeCache
from butfor_service.recommendations.recommender import Recommender
from butfor_service.records.item_writer import ItemWriter
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.last_known import LastKnown, ServingSnapshot
from butfor_service.runtime.threads import repeat
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import shared_state

DRAIN_SECONDS = 0.5

logger = logging.getLogger(__name__)


@asynccontextmanager
async def running(settings: Settings, rng: Random) -> AsyncIterator[dict[str, object]]:
    """Builds the parts and starts their threads. Yields the state through which routes reach them."""
    database, stopped = Database(settings), threading.Event()
    last_known = None if database.file else LastKnown(settings.home, database.hosts.name)
    watcher, remembered = await _first_look(database, settings, last_known)
    guarded = GuardedDatabase(database, settings.patience, up=remembered is None)
    describer = AttributeCache(guarded, remembered.cards if remembered else ())
    spool, set_aside = Spool(settings.home), Spool(settings.home, SET_ASIDE)
    cache = None
    if settings.redis_url:
        cache = HistoryCache(settings.redis_url.get_secret_value(), settings.patience, watcher.controls.state.namespace)
    histories = HistoryStore(guarded, cache, HistoryTypes(settings.reward_events, settings.goal_events))
    journal, loop = Journal(guarded, spool), asyncio.get_running_loop()
    linker = Linker(guarded, histories, journal)

    def note_drained_links(pairs: set[tuple[str, str]]) -> None:
        asyncio.run_coroutine_threadsafe(histories.note_links(pairs, watcher.controls), loop)

    drain = Drain(database, spool, set_aside, note_drained_links)

    scrubber = Scrubber(watcher, drain, [spool.file, set_aside.file, *filter(None, [database.file])])

    def drain_if_up() -> None:
        if guarded.writable:
            drain.run()
            scrubber.run()

    def remember(at_once: bool = False) -> None:
        if last_known and not watcher.is_remembered:
            last_known.keep(watcher.served(describer.cards()), at_once=at_once)

    metrics.start_at_zero()
    heartbeats = Heartbeats(watcher, guarded, spool, set_aside, recent := RecentTraffic())
    repeat(recent.sample, SAMPLE_SECONDS, stopped)
    watcher.follow(stopped)
    for step in guarded.probe, drain_if_up, journal.recover, remember, heartbeats.send_if_due:
        repeat(step, DRAIN_SECONDS, stopped)()
    mending = asyncio.create_task(cache.mend_forever()) if cache else None
    retry_now = repeat(drain.retry, RETRY_SECONDS, stopped)
    retry_now()
    try:
        yield shared_state(
            settings,
            watcher,
            guarded,
            journal,
            histories,
            scrubber,
            heartbeats,
            Sessions(settings, watcher, guarded),
            Recommender(settings, watcher, histories, linker, journal, describer, rng),
            FeedbackRecorder(settings, watcher, histories, linker, journal),
            ItemWriter(guarded, watcher),
            CurrentLift(settings, watcher, guarded),
            Gauges(settings, watcher, guarded, spool, set_aside),
        )
    finally:
        stopped.set()
        metrics.SHUTDOWNS.inc()
        with suppress(OSError):
            remember(at_once=True)
        await heartbeats.leave()
        await guarded.aclose()
        if cache and mending:
            mending.cancel()
            await cache.aclose()


async def _first_look(
    database: Database, settings: Settings, last_known: LastKnown | None
) -> tuple[Watcher, ServingSnapshot | None]:
    """With what it has started from, if that is not the database. With neither, a worker takes no requests."""
    store, exploration = ModelStore(settings), Exploration(settings.epsilon, settings.explore, settings.shortlist)
    while True:
        try:
            return Watcher(database, store, exploration), None
        except FAILURES as error:
            if remembered := last_known and last_known.read():
                logger.warning("starting from what was last known, as the database failed: %s", describe(error))
                return Watcher(database, store, exploration, remembered), remembered
            logger.warning("waiting for the database: %s", describe(error))
            await asyncio.sleep(1)
