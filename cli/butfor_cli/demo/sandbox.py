"""A butfor of its own for a simulation: a scratch home, a database and a real service."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import polars as pl

from butfor.database.database import Database
from butfor.imports.importer import import_files
from butfor.imports.request import ImportKind, ImportRequest
from butfor.model import registry
from butfor.reports.training import TrainingReport
from butfor.settings import Settings
from butfor.times import SECOND
from butfor_cli.demo.client import CONNECTIONS, LOOPBACK, LocalClient
from butfor_cli.demo.installation import running
from butfor_service.app.server import check_address
from butfor_trainer import pipeline

WINDOW = "1s"  # visits take no time here, so nor need the attribution window


class Sandbox:
    """A running service with its database, into which this process imports and from which it trains."""

    def __init__(self, settings: Settings, database: Database, client: LocalClient) -> None:
        self.settings = settings
        self.database = database
        self.client = client

    def import_rows(self, kind: ImportKind, rows: pl.DataFrame) -> None:
        """Write the rows to a file and import it, as `butfor import KIND` does."""
        file = self.settings.home / f"{kind}.csv"
        rows.write_csv(file)
        import_files(self.database, self.settings, ImportRequest(kind=kind, paths=[file]))

    def train(self, request: pipeline.TrainingRequest | None = None) -> TrainingReport:
        """Train and register a model version in this process, as `butfor train` does, and return its report."""
        trained = pipeline.train(self.database, self.settings, request or pipeline.TrainingRequest())
        assert trained  # there is one process
        return trained

    def wait_until_serving(self) -> None:
        """Wait until the service has a catalogue and serves the active model version, if there is one."""
        self.client.wait_until_serving(self.active_version())

    def active_version(self) -> int | None:
        """Return the number of the active model version, or None before the first training."""
        with self.database.read() as connection:
            active = registry.active(connection)
        return active.version if active else None

    def wait_out_window(self) -> None:
        """Wait until the attribution window of every list so far has closed."""
        time.sleep(1.05 * self.settings.attribution_window / SECOND)


@contextmanager
def sandboxed(port: int, seed: int | None = None, **settings: str) -> Iterator[Sandbox]:
    """Start a butfor service in a scratch folder that is deleted when the `with` block ends.

    The service gets `settings`, and none of the caller's BUTFOR_ environment variables.
    With a `seed` the service's random draws are fixed, and requests go one at a time, so that every run draws the same.
    Models still differ a little from run to run, since training weighs events by the times at which they happened.
    """
    with tempfile.TemporaryDirectory(prefix="butfor-demo-") as home, ExitStack() as stack:
        chosen = {"home": home, "attribution_window": WINDOW, "patience": "10", **settings}
        own = Settings.model_validate(chosen)
        check_address(own, LOOPBACK, port)
        database = stack.enter_context(closing(Database.open(own)))
        seeded = [] if seed is None else ["--seed", str(seed)]
        stack.enter_context(running(chosen, "serve", "--port", str(port), *seeded))
        yield Sandbox(own, database, LocalClient(port, CONNECTIONS if seed is None else 1))
