"""A butfor of its own for the simulated shop: a scratch home, a database and a real service."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.database.database import Database
from butfor.files import columns
from butfor.files.reader import FileReader
from butfor.imports import logs, snapshots
from butfor.imports.staging import StagedRows, stage
from butfor.imports.variants import resolve_variants
from butfor.model.model import Model
from butfor.model.store import load_model
from butfor.offline.model import OfflineModel
from butfor.reports.training import TrainingReport
from butfor.settings import Objective, Settings
from butfor.times import SECOND
from butfor_cli.demo.installation import running
from butfor_cli.demo.shop import K, Shop, item_numbers
from butfor_cli.demo.shop_visitors import CONNECTIONS, SimulatedVisitors
from butfor_service.app.server import check_address
from butfor_trainer import pipeline

WINDOW = "1s"  # visits take no time here, so nor need the attribution window


class Sandbox:
    """A simulated shop together with its own running butfor, which the demo and the benchmarks drive."""

    def __init__(self, shop: Shop, settings: Settings, database: Database, visitors: SimulatedVisitors) -> None:
        self.shop = shop
        self.settings = settings
        self.database = database
        self.visitors = visitors
        self.everyone = np.arange(len(shop.users))

    def import_catalogue(self, *, with_attributes: bool = True) -> None:
        """Import the shop's items as the whole catalogue: their ids and values, and their attributes if asked to."""
        catalogue = self.shop.catalogue()
        rows = catalogue if with_attributes else catalogue.select("item_id", "value")
        with self._staged(rows, columns.ITEMS) as staged:
            snapshots.store_snapshot(self.database, resolve_variants(staged))

    def import_old_log(self, visits_each: int) -> int:
        """Import what the old recommender showed on `visits_each` visits per user, and return the number of rows."""
        with self._staged(self.shop.old_log(visits_each), columns.IMPRESSIONS) as staged:
            return logs.store_impressions(self.database, staged, "control")

    def _staged(self, rows: pl.DataFrame, kind: columns.FileKind) -> AbstractContextManager[StagedRows]:
        file = self.settings.home / "import.csv"
        rows.write_csv(file)
        return stage(FileReader(file, kind))

    def train(self, run: pipeline.TrainingRequest | None = None) -> TrainingReport:
        """Train and register a model version in this process, as `butfor train` does, and return its report."""
        trained = pipeline.train(self.database, self.settings, run or pipeline.TrainingRequest())
        assert trained  # there is one process
        return trained

    def day(self, **request: object) -> Ints:
        """Let every user visit once, wait for the attribution windows to close, and return the lists shown.

        The result is [users, K] item numbers, in the users' order. `request` adds fields to every request.
        """
        order = self.shop.rng.permutation(self.everyone)
        lists = self.visitors.visit(order, **request)
        time.sleep(1.05 * self.settings.attribution_window / SECOND)
        return lists[np.argsort(order)]

    @contextmanager
    def offline(self, version: int | None = None) -> Iterator[OfflineModel]:
        """Open the given model version, or else the active one, for making lists outside the service."""
        with self.database.read() as connection:
            yield OfflineModel(connection, load_model(connection, self.settings, version), self.settings.goal_events)

    def model(self, version: int | None = None) -> Model:
        """Load the given model version, or else the active one."""
        with self.offline(version) as offline:
            return offline.model

    def lists(self, objective: Objective = "outcome", version: int | None = None) -> Ints:
        """Return each user's top K item numbers under a model version and objective, with nothing explored."""
        with self.offline(version) as offline:
            recommendations = offline.recommend(self.shop.users, K, objective)
        return np.array([item_numbers(recommendation.item_ids) for recommendation in recommendations])


@contextmanager
def sandboxed(shop: Shop, port: int, seed: int | None = None, **settings: str) -> Iterator[Sandbox]:
    """Start a butfor service for a simulated shop, in a scratch folder that is deleted when the `with` block ends.

    The service gets `settings`, and none of the caller's BUTFOR_ environment variables.
    With a `seed` the service's random draws are fixed, and visitors come one at a time, so that every run is the same.
    """
    with tempfile.TemporaryDirectory(prefix="butfor-demo-") as home, ExitStack() as stack:
        chosen = {"home": home, "attribution_window": WINDOW, "patience": "10", **settings}
        own = Settings.model_validate(chosen)
        check_address(own, "127.0.0.1", port)
        database = stack.enter_context(closing(Database.open(own)))
        seeded = [] if seed is None else ["--seed", str(seed)]
        stack.enter_context(running(chosen, "serve", "--port", str(port), *seeded))
        yield Sandbox(shop, own, database, SimulatedVisitors(shop, port, CONNECTIONS if seed is None else 1))
