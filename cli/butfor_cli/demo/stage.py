"""A butfor of its own for the simulated shop: a scratch home, a database and a real service."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.files import columns
from butfor.files.reader import Reader
from butfor.model.offline import Offline
from butfor.model.store import load_model
from butfor.settings import Objective, Settings
from butfor.storage.database import Database
from butfor.times import SECOND
from butfor.transfer import logs, records
from butfor.transfer.staging import Staged, stage
from butfor_cli.demo.shop import K, Shop
from butfor_cli.demo.visitors import Visitors
from butfor_service.server import check_address
from butfor_trainer import pipeline

WINDOW = "1s"  # visits take no time here, so nor need the attribution window


class Stage:
    def __init__(self, shop: Shop, settings: Settings, database: Database, port: int) -> None:
        self.shop, self.settings, self.database = shop, settings, database
        self.visitors = Visitors(shop, port)
        self.everyone = np.arange(len(shop.users))

    def import_catalogue(self, *, with_attributes: bool = True) -> None:
        catalogue = self.shop.catalogue()
        rows = catalogue if with_attributes else catalogue.select("item_id", "value")
        with self._staged(rows, columns.ITEMS) as staged:
            records.import_items(self.database, staged, snapshot=True)

    def import_old_log(self, visits_each: int) -> int:
        with self._staged(self.shop.old_log(visits_each), columns.IMPRESSIONS) as staged:
            return logs.import_impressions(self.database, staged, "control")

    def _staged(self, rows: pl.DataFrame, kind: columns.Kind) -> AbstractContextManager[Staged]:
        rows.write_csv(file := self.settings.home / "import.csv")
        return stage(Reader(file, kind), lambda *_: None)

    def train(self, run: pipeline.Run | None = None) -> pipeline.Trained:
        trained = pipeline.train(self.database, self.settings, run or pipeline.Run())
        assert trained  # there is one process
        return trained

    def day(self, **request: object) -> Ints:
        """Every user visits once, and the windows close. Returns the lists shown, by user."""
        order = self.shop.rng.permutation(self.everyone)
        lists = self.visitors.visit(order, **request)
        time.sleep(1.05 * self.settings.attribution_window / SECOND)
        return lists[np.argsort(order)]

    def offline(self, version: int | None = None) -> Offline:
        with self.database.read() as connection:
            return Offline(connection, load_model(connection, self.settings, version))

    def lists(self, objective: Objective = "outcome", version: int | None = None) -> Ints:
        """Each user's top K under a model as trained."""
        rows = self.offline(version).recommend(self.shop.users, K, objective)
        return np.array([int(item_id[1:]) for _, _, item_id, _ in rows]).reshape(-1, K)


@contextmanager
def staged_shop(shop: Shop, port: int, **settings: str) -> Iterator[Stage]:
    """Whatever the caller's own settings are, none of them reaches this butfor."""
    with tempfile.TemporaryDirectory(prefix="butfor-demo-") as home, ExitStack() as stack:
        chosen = {"home": home, "attribution_window": WINDOW, "patience": "10", **settings}
        own = Settings.model_validate(chosen)
        check_address(own, "127.0.0.1", port)
        database = stack.enter_context(closing(Database.open(own)))
        environment = {k: v for k, v in os.environ.items() if not k.upper().startswith("BUTFOR_")}
        environment |= {f"BUTFOR_{name.upper()}": value for name, value in chosen.items()}
        command = [sys.executable, "-m", "butfor_cli", "serve", "--port", str(port)]
        log = stack.enter_context(Path(home, "service.log").open("w"))
        service = stack.enter_context(subprocess.Popen(command, env=environment, cwd=home, stdout=log, stderr=log))
        stack.callback(service.terminate)
        yield Stage(shop, own, database, port)
