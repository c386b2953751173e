"""Training unattended."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import polars as pl
from sqlalchemy import Connection, select

from butfor.database.database import FAILURES, Database, describe
from butfor.database.schema import changesets, tombstones
from butfor.database.state import read_state
from butfor.errors import ButforError
from butfor.log.counts import has_grown
from butfor.log.reader import LogReader
from butfor.model import registry
from butfor.model.store import ModelStore
from butfor.reports.training import TrainingReport
from butfor.retention.models import prune_models
from butfor.settings import Settings
from butfor.times import SECOND, now, rfc3339
from butfor_trainer import pipeline
from butfor_trainer.drift.report import store_drift

# Polars raises a panic in its own code as a BaseException, which is not meant to stop the program.
_ANY_FAILURE = Exception, pl.exceptions.PanicException


def rounds(
    database: Database, settings: Settings, run: pipeline.TrainingRequest, every: int, warn: Callable[[str], None]
) -> Iterator[TrainingReport]:
    """For ever: each round's version, or a warning of why there was none. No failure ends it."""
    while True:
        next_start = time.monotonic() + every / SECOND
        try:
            trained = one_round(database, settings, run, warn)
        except _ANY_FAILURE as error:
            database.close()  # its connections may be dead
            warn(f"{rfc3339(now())} nothing was trained: {_explained(error)}")
        else:
            if trained:
                yield trained
            else:
                warn(f"{rfc3339(now())} no new data")
        time.sleep(max(next_start - time.monotonic(), 0))


def one_round(
    database: Database, settings: Settings, run: pipeline.TrainingRequest, warn: Callable[[str], None] = print
) -> TrainingReport | None:
    """Measure drift, train, and clear old versions away. None if there was no call for a new version."""
    with database.lock("training"):
        with database.read() as connection:
            versions, active = registry.versions(connection), registry.active(connection)
            wants_a_first = active is None and run.promotion != "never"
            if versions and not wants_a_first and not _has_news(connection, settings, versions[-1].manifest.watermark):
                return None
        if active:  # drift first: it is how far traffic has moved from the model that has been serving it
            with _only_warning("drift was not measured", warn):
                store_drift(database, settings)
        trained = pipeline.train_holding_lock(database, settings, run)
        with _only_warning("old versions were not cleared away", warn):
            _clear_away(database, ModelStore(settings))
    return trained


def _has_news(connection: Connection, settings: Settings, watermark: int) -> bool:
    """Whether anything that training reads has changed since the last version read it."""
    changes = tombstones.c.erased_at > watermark, changesets.c.published_at > watermark
    if any(connection.scalar(select(select(1).where(changed).exists())) for changed in changes):
        return True
    return has_grown(LogReader(connection, now()), watermark, settings.attribution_window)


def _clear_away(database: Database, store: ModelStore) -> None:
    prune_models(database, store)
    with database.read() as connection:
        named = {version.folder for version in registry.versions(connection)}
        prefix = f"{read_state(connection).namespace}-"
    # Left by a run that was killed. Another database may keep its own in the same store.
    store.remove({folder for folder in store.folders() if folder.startswith(prefix)} - named)


@contextmanager
def _only_warning(consequence: str, warn: Callable[[str], None]) -> Iterator[None]:
    """For a step whose failure must not cost the round its version."""
    try:
        yield
    except _ANY_FAILURE as error:
        warn(f"{rfc3339(now())} {consequence}: {_explained(error)}")


def _explained(error: BaseException) -> str:
    """One line. An error that is not meant for a person is named by its kind too."""
    expected = isinstance(error, (ButforError, *FAILURES))
    return describe(error) if expected else f"{type(error).__name__}: {describe(error)}"
