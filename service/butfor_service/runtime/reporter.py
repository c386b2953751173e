"""A process beside the workers that does the slow work, so that no request waits: the stored reports, the catalogue's
checkpoints, the coming days' partitions, and taking erased people out of the archive."""

import logging.config
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from butfor.catalogue.loading import keep_checkpoint
from butfor.database.database import Database
from butfor.database.locks import BusyError
from butfor.experiments.report import refresh_lift
from butfor.log.archive.removals import is_waiting
from butfor.log.archive.rewriting import archive_lock, scrub
from butfor.log.partitions import prepare_days
from butfor.reports.stored import LIFT, POPULAR, report_times
from butfor.settings import Settings, load_settings
from butfor.times import SECOND, now
from butfor.traffic.popularity import Popularity
from butfor_service.runtime.processes import LOGGING, end_with_parent
from butfor_service.runtime.threads import repeat

FRESH_SECONDS = 5
FAILOVER_SECONDS = 15  # between looks at whether the server that it may be waiting for has been replaced
UPKEEP_SECONDS = 10
REST_FACTOR = 10  # a report that is slow to make is made that much less often


class Reporter:
    """Works out each stored report again when it is due."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._refreshers: dict[str, Callable[[], None]] = {
            LIFT.name: partial(refresh_lift, self._database, settings),
            POPULAR.name: Popularity(self._database, settings).refresh,
        }
        self._took = dict.fromkeys(self._refreshers, 0.0)

    def refresh(self) -> None:
        """Replicas take turns, and skip what another has just done."""
        with suppress(BusyError), self._database.lock("reporter"):
            with self._database.read() as connection:
                times = report_times(connection)
            for name, refresh in self._refreshers.items():
                age = (now() - times.get(name, 0)) / SECOND
                if age >= max(FRESH_SECONDS, REST_FACTOR * self._took[name]):
                    started = time.monotonic()
                    refresh()
                    self._took[name] = time.monotonic() - started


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
    repeat(Reporter(database, settings).refresh, 1, forever)
    repeat((upkeep := Upkeep(database)).tidy, UPKEEP_SECONDS, forever)()
    repeat(upkeep.scrub_archive, 1, forever)
    if not database.file:
        repeat(database.hosts.leave_the_rest, FAILOVER_SECONDS, forever)
    forever.wait()
