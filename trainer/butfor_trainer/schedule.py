"""Training unattended."""

import time
from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import Connection, select

from butfor.errors import ButforError
from butfor.model.store import ModelStore
from butfor.retention import prune_models
from butfor.settings import Settings
from butfor.storage import registry
from butfor.storage.database import FAILURES, Database, describe
from butfor.storage.schema import batches, events, recommendations, tombstones
from butfor.storage.state import read_state
from butfor.times import SECOND, now, rfc3339
from butfor_trainer import pipeline
from butfor_trainer.drift.report import store_drift


def rounds(database: Database, settings: Settings, run: pipeline.Run, every: int) -> Iterator[pipeline.Trained | str]:
    """For ever: each round's version, or why there was none. No failure ends it."""
    while True:
        next_start = time.monotonic() + every / SECOND
        try:
            yield one_round(database, settings, run) or f"{rfc3339(now())} no new data"
        except (ButforError, *FAILURES) as error:
            database.close()  # its connections may be dead
            yield f"{rfc3339(now())} nothing was trained: {describe(error)}"
        time.sleep(max(next_start - time.monotonic(), 0))


def one_round(database: Database, settings: Settings, run: pipeline.Run) -> pipeline.Trained | None:
    store = ModelStore(settings)
    with database.lock("training"):
        with database.read() as connection:
            versions = registry.versions(connection)
            if versions and not _has_news(connection, settings, versions[-1].manifest.watermark):
                return None
        # Drift first: it is how far traffic has moved from the model that has been serving it.
        with suppress(ButforError):  # there may be none, or it may be damaged
            store_drift(database, settings)
        trained = pipeline.train_holding_lock(database, settings, run)
        prune_models(database, store)
        with database.read() as connection:
            named = {version.folder for version in registry.versions(connection)}
            prefix = f"{read_state(connection).label}-"
        # Left by a run that was killed. Another database may keep its own in the same store.
        store.remove({folder for folder in store.folders() if folder.startswith(prefix)} - named)
    return trained


def _has_news(connection: Connection, settings: Settings, watermark: int) -> bool:
    """Whether anything that training reads has changed since the last version read it."""
    window = settings.attribution_window
    closed_since = recommendations.c.timestamp.between(watermark - window, now() - window)
    changes = (
        closed_since,
        events.c.received_at > watermark,
        tombstones.c.erased_at > watermark,
        batches.c.published_at > watermark,
    )
    return any(connection.scalar(select(select(1).where(changed).exists())) for changed in changes)
