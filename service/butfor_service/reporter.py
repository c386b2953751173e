"""A process beside the workers that keeps the stored reports fresh, so that no request waits."""

import logging.config
import signal
import threading
import time
from contextlib import suppress

from butfor.experiments.report import refresh_lift
from butfor.settings import Settings, load_settings
from butfor.storage import reports
from butfor.storage.database import BusyError, Database
from butfor.storage.popularity import refresh_popularity
from butfor.times import SECOND, now
from butfor_service.processes import LOGGING, end_with_parent
from butfor_service.threads import repeat

FRESH_SECONDS = 5
REST_FACTOR = 10  # a report that is slow to make is made that much less often

REFRESH = {reports.LIFT: refresh_lift, reports.POPULAR: refresh_popularity}


class Reporter:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.database = settings, Database(settings)
        self.took = dict.fromkeys(REFRESH, 0.0)

    def refresh(self) -> None:
        """Replicas take turns, and skip what another has just done."""
        with suppress(BusyError), self.database.lock("reporter"):
            with self.database.read() as connection:
                times = reports.report_times(connection)
            for name, refresh in REFRESH.items():
                age = (now() - times.get(name, 0)) / SECOND
                if age >= max(FRESH_SECONDS, REST_FACTOR * self.took[name]):
                    started = time.monotonic()
                    refresh(self.database, self.settings)
                    self.took[name] = time.monotonic() - started


def run() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the supervisor, which ends this
    logging.config.dictConfig(LOGGING)
    end_with_parent()
    forever = threading.Event()
    repeat(Reporter(load_settings()).refresh, 1, forever)
    forever.wait()
