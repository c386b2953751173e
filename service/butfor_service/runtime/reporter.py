"""A process beside the workers that does the slow work, so that no request waits: the stored reports, the catalogue's
checkpoints, the coming days' partitions, and taking erased people out of the archive."""

import logging.config
import signal
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from butfor.catalogue.loading import keep_checkpoint
from butfor.database.database import Database
from butfor.database.locks import BusyError
from butfor.experiments.design import Design
from butfor.experiments.report import read_past_results, refresh_lift
from butfor.experiments.store import list_experiments
from butfor.experiments.visitors import read_visitors
from butfor.log.archive.removals import is_waiting
from butfor.log.archive.rewriting import archive_lock, scrub
from butfor.log.lookups import read_imports_revision
from butfor.log.partitions import prepare_days
from butfor.log.reader import LogReader
from butfor.reports.stored import EVENTS, LIFT, PAST_LIFTS, PLACEMENTS, POPULAR, VISITORS, StoredReport, report_times
from butfor.settings import Settings, load_settings
from butfor.times import SECOND, now
from butfor.traffic.events import read_events_report
from butfor.traffic.placements import read_placements_report
from butfor.traffic.popularity import Popularity
from butfor_service.runtime.processes import LOGGING, end_with_parent
from butfor_service.runtime.threads import repeat

FRESH_SECONDS = 5
FAILOVER_SECONDS = 15  # between looks at whether the server that it may be waiting for has been replaced
UPKEEP_SECONDS = 10
REST_FACTOR, CONSOLE_REST_FACTOR = 10, 30  # a report that is slow to make is made that much less often

T = TypeVar("T")
Refreshers = Mapping[str, Callable[[], None]]  # what works out and stores each report, by its name


class Reporter:
    """Works out each of some stored reports again when it is due."""

    def __init__(self, database: Database, lock: str, refreshers: Refreshers, rest_factor: float) -> None:
        self._database, self._lock, self._refreshers, self._rest_factor = database, lock, refreshers, rest_factor
        self._rests: dict[str, float] = {}  # seconds
        self._imports, self._experiments = 0, list[tuple[str, int | None]]()

    def refresh(self) -> None:
        """Replicas take turns, and skip what another has just done. An import, or an experiment's start or stop, ends
        every rest."""
        with suppress(BusyError), self._database.lock(self._lock):
            with self._database.read() as connection:
                times, imports = report_times(connection), read_imports_revision(connection, self._imports)
                experiments = [(each.name, each.stopped_at) for each in list_experiments(connection)]
            if (imports, experiments) != (self._imports, self._experiments):
                self._imports, self._experiments, self._rests = imports, experiments, dict.fromkeys(self._rests, 0)
            for name, refresh in self._refreshers.items():
                if (now() - times.get(name, 0)) / SECOND >= self._rests.get(name, FRESH_SECONDS):
                    started = time.monotonic()
                    refresh()
                    self._rests[name] = max(FRESH_SECONDS, self._rest_factor * (time.monotonic() - started))


def _for_serving(database: Database, settings: Settings) -> Refreshers:
    return {LIFT.name: partial(refresh_lift, database, settings), POPULAR.name: Popularity(database, settings).refresh}


def _for_the_console(database: Database, settings: Settings) -> Refreshers:
    """They are worked out ahead, so that no page reads more than a few rows."""

    def storing(stored: StoredReport[T], read: Callable[[LogReader, Settings], T]) -> Refreshers:
        def refresh() -> None:
            with database.read() as connection:
                report = read(LogReader(connection, now()), settings)
            with database.write() as connection:
                stored.write(connection, report)

        return {stored.name: refresh}

    return {
        **storing(EVENTS, read_events_report),
        **storing(PLACEMENTS, read_placements_report),
        **storing(PAST_LIFTS, read_past_results),
        **storing(VISITORS, lambda log, _: read_visitors(log, settings.goal_events, Design.horizon)),
    }


class Upkeep:
    """The work that makes no report."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def tidy(self) -> None:
        """The partitions and the checkpoint."""
        prepare_days(self._database)
        keep_checkpoint(self._database)

    def scrub_archive(self) -> None:
        """Whoever else holds the archive's lock will see to it."""
        with self._database.read() as connection:
            is_due = is_waiting(connection)
        if is_due:
            with suppress(BusyError), archive_lock(self._database, wait=False):
                scrub(self._database)


def run() -> None:
    """The reporter process, from start to end."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor, which ends this
    logging.config.dictConfig(LOGGING)
    end_with_parent()
    forever = threading.Event()
    database = Database(settings := load_settings())
    repeat(Reporter(database, "reporter", _for_serving(database, settings), REST_FACTOR).refresh, 1, forever)
    # Apart, so that they never hold up the stopping of a harmful arm.
    repeat(Reporter(database, "console", _for_the_console(database, settings), CONSOLE_REST_FACTOR).refresh, 1, forever)
    repeat((upkeep := Upkeep(database)).tidy, UPKEEP_SECONDS, forever)()
    repeat(upkeep.scrub_archive, 1, forever)
    if not database.file:
        repeat(database.hosts.leave_the_rest, FAILOVER_SECONDS, forever)
    forever.wait()
