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
from butfor.imports.staging import Staged, stage
from butfor.imports.variants import as_products
from butfor.model.model import Model
from butfor.model.store import load_model
from butfor.offline.model import OfflineModel
from butfor.reports.training import TrainingReport
from butfor.settings import Objective, Settings
from butfor.times import SECOND
from butfor_cli.demo.installation import running
from butfor_cli.demo.shop import K, Shop
from butfor_cli.demo.visitors import CONNECTIONS, Visitors
from butfor_service.app.server import check_address
from butfor_trainer import pipeline

WINDOW = "1s"  # visits take no time here, so nor need the attribution window


class Sandbox:
    """What the demo and the benchmarks can do with the shop's butfor."""

    def __init__(self, shop: Shop, settings: Settings, database: Database, visitors: Visitors) -> None:
        self.shop, self.settings, self.database = shop, settings, database
        self.visitors = visitors
        self.everyone = np.arange(len(shop.users))

    def import_catalogue(self, *, with_attributes: bool = True) -> None:
        """As a snapshot."""
        catalogue = self.shop.catalogue()
        rows = catalogue if with_attributes else catalogue.select("item_id", "value")
        with self._staged(rows, columns.ITEMS) as staged:
            snapshots.import_snapshot(self.database, as_products(staged))

    def import_old_log(self, visits_each: int) -> int:
        """The old recommender's impressions. Returns how many."""
        with self._staged(self.shop.old_log(visits_each), columns.IMPRESSIONS) as staged:
            return logs.import_impressions(self.database, staged, "control")

    def _staged(self, rows: pl.DataFrame, kind: columns.FileKind) -> AbstractContextManager[Staged]:
        rows.write_csv(file := self.settings.home / "import.csv")
        return stage(FileReader(file, kind))

    def train(self, run: pipeline.TrainingRequest | None = None) -> TrainingReport:
        """As `butfor train`."""
        trained = pipeline.train(self.database, self.settings, run or pipeline.TrainingRequest())
        assert trained  # there is one process
        return trained

    def day(self, **request: object) -> Ints:
        """Every user visits once, and the windows close. Returns the lists shown, by user."""
        order = self.shop.rng.permutation(self.everyone)
        lists = self.visitors.visit(order, **request)
        time.sleep(1.05 * self.settings.attribution_window / SECOND)
        return lists[np.argsort(order)]

    @contextmanager
    def offline(self, version: int | None = None) -> Iterator[OfflineModel]:
        """The given version, or else the active one."""
        with self.database.read() as connection:
            yield OfflineModel(connection, load_model(connection, self.settings, version), self.settings.goal_events)

    def model(self, version: int | None = None) -> Model:
        """The same, without its policy."""
        with self.offline(version) as offline:
            return offline.model

    def lists(self, objective: Objective = "outcome", version: int | None = None) -> Ints:
        """Each user's top K under a model, with nothing explored."""
        with self.offline(version) as offline:
            recommendations = offline.recommend(self.shop.users, K, objective)
        return np.array([[int(item_id[1:]) for item_id in each.item_ids] for each in recommendations])


@contextmanager
def sandboxed(shop: Shop, port: int, seed: int | None = None, **settings: str) -> Iterator[Sandbox]:
    """Start a butfor for this shop. None of the caller's own settings reaches it.

    With a `seed` the service's draws are fixed, and visitors come one at a time so that each gets the same ones.
    """
    with tempfile.TemporaryDirectory(prefix="butfor-demo-") as home, ExitStack() as stack:
        chosen = {"home": home, "attribution_window": WINDOW, "patience": "10", **settings}
        own = Settings.model_validate(chosen)
        check_address(own, "127.0.0.1", port)
        database = stack.enter_context(closing(Database.open(own)))
        seeded = [] if seed is None else ["--seed", str(seed)]
        stack.enter_context(running(chosen, "serve", "--port", str(port), *seeded))
        yield Sandbox(shop, own, database, Visitors(shop, port, CONNECTIONS if seed is None else 1))
