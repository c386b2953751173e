"""What a worker serves from, kept in step with the database.

Threads replace whole immutable values, so a batch that has picked them up sees one revision. There
are three, so that a slow download or a large import cannot delay a pause.
"""

import ctypes
import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from butfor.catalogue import Catalogue
from butfor.eligibility import Rules
from butfor.errors import ButforError
from butfor.experiments.experiment import Experiment, running_experiment
from butfor.model.model import Model
from butfor.model.ranker import Ranker
from butfor.model.store import ModelStore
from butfor.storage import registry
from butfor.storage.database import Database
from butfor.storage.erasure import Tombstones
from butfor.storage.reports import POPULAR, read_report, report_times
from butfor.storage.state import State, read_pulse, read_state
from butfor_service import metrics
from butfor_service.recommendations.popular import Popular
from butfor_service.threads import repeat

POLL_SECONDS = 0.2
FOLLOW_SECONDS = 1  # between tries at following a change; the first is made at once
RETRY_SECONDS = 10  # before a version that failed to load is tried again

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Controls:
    state: State
    experiment: Experiment | None = None
    tombstones: Tombstones = field(default_factory=Tombstones)
    era: int = 0  # rises when the database goes back in time, as after a restore or a failover


@dataclass(frozen=True)
class Stock:
    revision: int  # of the state, when the catalogue was last checked
    rules: Rules
    popular: Popular
    ranker: Ranker | None = None
    era: int = 0

    @property
    def catalogue(self) -> Catalogue:
        return self.rules.catalogue


class Live:
    def __init__(self, database: Database, store: ModelStore) -> None:
        self._database, self._store = database, store
        self.controls = Controls(State(-1, None, False, False, ""))
        self.stock = Stock(-1, Rules(Catalogue()), Popular(Catalogue(), []))
        self.reports: Mapping[str, Any] = {}
        self.report_times: Mapping[str, int] = {}
        self._model: Model | None = None
        self._model_era = 0
        self._failed: tuple[int | None, float] = None, 0
        self._pulse: object = None
        self._followers: list[Callable[[], None]] = []
        for step in self._poll, self._load_model, self._restock:
            step()

    def follow(self, until: threading.Event) -> None:
        self._followers = [repeat(step, FOLLOW_SECONDS, until) for step in (self._load_model, self._restock)]
        repeat(self._poll, POLL_SECONDS, until)

    def _announce(self) -> None:
        for wake in self._followers:
            wake()

    def _poll(self) -> None:
        with self._database.standing(wait=True) as connection:
            pulse = read_pulse(connection)
        if pulse == self._pulse:
            return
        with self._database.read() as connection:
            if (state := read_state(connection)).revision != self.controls.state.revision:
                era, tombstones = self.controls.era, self.controls.tombstones
                if state.revision < self.controls.state.revision:
                    log.warning("the database has gone back to an earlier state: reading it afresh")
                    era, tombstones = era + 1, Tombstones()
                self.controls = Controls(state, running_experiment(connection), tombstones.updated(connection), era)
            times = report_times(connection)
            changed = (name for name in times if times[name] != self.report_times.get(name))
            self.reports = {**self.reports, **{n: read_report(connection, n) for n in changed}}
            self.report_times = times
        self._pulse = pulse
        self._announce()

    def _load_model(self) -> None:
        wanted, era = self.controls.state.active_model, self.controls.era
        if wanted is None:
            self._model = None
            return
        if self._model and (self._model.version, self._model_era) == (wanted, era):
            return
        if self._failed[0] == wanted and time.monotonic() < self._failed[1]:
            return
        with self._database.read() as connection:
            active = registry.find(connection, wanted)
            # A worker that is only starting has no model to go on with but the one before.
            spare = [] if self._model or not active.replaced else [registry.find(connection, active.replaced)]
        for version in active, *spare:
            try:
                self._model, self._model_era = self._store.load(version), era
            except ButforError as error:
                log.error("refusing a model: %s", error)
                metrics.MODEL_LOAD_FAILURES.inc()
                self._failed = wanted, time.monotonic() + RETRY_SECONDS
            else:
                log.info("loaded model version %d", version.version)
                self._announce()
                return

    def _restock(self) -> None:
        stock, model, controls = self.stock, self._model, self.controls
        if (controls.state.revision, controls.era) != (stock.revision, stock.era):
            with self._database.read() as connection:
                catalogue = (stock.catalogue if stock.era == controls.era else Catalogue()).updated(connection)
            rules = stock.rules if catalogue is stock.catalogue else Rules(catalogue)
            stock = replace(stock, revision=controls.state.revision, rules=rules, era=controls.era)
        catalogue, ranker, most_liked = stock.catalogue, stock.ranker, self.reports.get(POPULAR, ())
        if catalogue is not self.stock.catalogue or most_liked is not stock.popular.item_ids:
            stock = replace(stock, popular=Popular(catalogue, most_liked))
        if model is None:
            stock = replace(stock, ranker=None)
        elif not (ranker and ranker.model is model and ranker.catalogue is catalogue):
            ranker = Ranker(model, catalogue)
            ranker.shelves.prepare(stock.rules.everything)
            stock = replace(stock, ranker=ranker)
        self.stock, grown = stock, len(catalogue.ids) - len(self.stock.catalogue.ids)
        if grown > 10_000 and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)  # glibc would keep what loading used and freed
