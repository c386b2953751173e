"""What a worker serves from, kept in step with the database.

Threads replace whole immutable values, so a batch that has picked them up sees one revision. There
are three, so that a slow download or a large import cannot delay a pause.
"""

import asyncio
import ctypes
import threading
import time
from collections.abc import Callable, Mapping, Sequence

from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.loading import load_catalogue
from butfor.database.database import Database
from butfor.database.state import read_change_token
from butfor.model.store import ModelStore
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.reports.stored import POPULAR, StoredReports
from butfor.serving.controls import Controls
from butfor_service.runtime.last_known import Cards, ServingSnapshot, Switches
from butfor_service.runtime.models import LoadedModels
from butfor_service.runtime.threads import repeat

POLL_SECONDS = 0.2
FOLLOW_SECONDS = 1  # between tries at following a change; the first is made at once
CATCH_UP_SECONDS = 2
REST_FACTOR, LONGEST_REST = 60, 0.8  # after a change of the catalogue: times the work that it took, and in seconds
LARGE = 20_000  # items; a smaller catalogue needs no rest
MANY_NEW_ITEMS = 10_000


class Watcher:
    """Watches the database, and offers the current `controls`, `policies` and stored `reports`."""

    def __init__(
        self, database: Database, store: ModelStore, exploration: Exploration, remembered: ServingSnapshot | None = None
    ) -> None:
        """It starts from the database, or else from what is `remembered`, until that answers."""
        self._database, self._exploration = database, exploration
        self.controls, self.reports = Controls(), StoredReports()
        self.policies = Policies(Catalogue(), (), (), exploration)
        self._models = LoadedModels(database, store)
        self._built_under = self.controls  # those of when the policies' catalogue was last checked
        self._change_token: object = None
        self._resting_until = 0.0
        self._wake_followers: list[Callable[[], None]] = []
        self._popular: Sequence[str] = ()
        self.is_remembered = remembered is not None
        if remembered:
            self.controls = self._built_under = remembered.switches.controls
            self.policies, self._popular = Policies(remembered.catalogue, (), (), exploration), remembered.popular
            self._models.resume(remembered.switches.versions)
        else:
            self._poll()
            self._load_models()
        self._build_policies()

    @property
    def model_faults(self) -> Mapping[int, str]:
        """Why each version that it should serve could not be loaded."""
        return self._models.faults

    def served(self, cards: Cards) -> ServingSnapshot:
        """What to remember."""
        return ServingSnapshot(
            Switches.of(self.controls, self._models.versions), self.policies.catalogue, self._popular, cards
        )

    def follow(self, until: threading.Event) -> None:
        """Start the threads that keep it current."""
        followers = self._load_models, self._build_policies
        self._wake_followers = [repeat(step, FOLLOW_SECONDS, until) for step in followers]
        repeat(self._poll, POLL_SECONDS, until)

    async def catch_up(self, revision: int) -> None:
        """Wait a moment, so that a caller's next request to this worker sees their change."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while self._built_under.state.revision < revision and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _announce(self) -> None:
        for wake in self._wake_followers:
            wake()

    def _poll(self) -> None:
        with self._database.standing(wait=True) as connection:
            token = read_change_token(connection)
        if token != self._change_token:
            known = self.controls
            if self.is_remembered:  # anything may have happened to the database since, so it is read as after a restore
                self._database.require_current()
                known = Controls(restores=1)
            with self._database.read() as connection:
                self.controls = known.updated(connection)
                self.reports = self.reports.updated(connection)
            self._popular, self._change_token, self.is_remembered = self.reports.get(POPULAR) or (), token, False
            self._announce()

    def _load_models(self) -> None:
        if self.is_remembered:
            return
        controls, before = self.controls, self._models.serving
        self._models.update(controls.state.active_model, controls.assigner.model_versions, controls.restores)
        if self._models.serving != before:
            self._announce()

    def _build_policies(self) -> None:
        time.sleep(max(self._resting_until - time.monotonic(), 0))
        controls, earlier, started = self.controls, self.policies, time.thread_time()
        catalogue = earlier.catalogue
        if controls is not self._built_under:
            known = catalogue if controls.restores == self._built_under.restores else None
            with self._database.read() as connection:
                catalogue = load_catalogue(connection, known)
        self.policies = Policies(catalogue, self._popular, self._models.serving, self._exploration, earlier)
        self._built_under = controls
        if catalogue is not earlier.catalogue and len(catalogue.ids) > LARGE:
            self._resting_until = time.monotonic() + min(REST_FACTOR * (time.thread_time() - started), LONGEST_REST)

        grown = len(catalogue.ids) - len(earlier.catalogue.ids)
        if grown > MANY_NEW_ITEMS and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
            trim(0)  # glibc would keep what loading used and freed
