"""Removing old model versions."""

from sqlalchemy import update

from butfor.database.database import Database
from butfor.database.schema import models
from butfor.database.state import raise_revision
from butfor.experiments.assignment import Assigner
from butfor.experiments.store import list_experiments
from butfor.model import registry
from butfor.model.store import ModelStore

KEPT_VERSIONS = 5


def prune_models(database: Database, store: ModelStore, keep: int = KEPT_VERSIONS) -> list[int]:
    """All but the newest `keep`, the active version, the one that a rollback would return to, and running
    variants'."""
    with database.write() as connection:
        raise_revision(connection)  # for its lock, so that nothing is promoted meanwhile
        versions = registry.versions(connection)
        needed = {number for v in versions if v.active for number in (v.version, v.replaced)}
        needed.update(Assigner(list_experiments(connection)).model_versions)
        old = [v for v in versions[: max(len(versions) - keep, 0)] if v.version not in needed]
        doomed = [v.version for v in old if not v.pruned]
        connection.execute(update(models).where(models.c.version.in_(doomed)).values(pruned=True))
    store.remove({v.folder for v in versions if v.pruned or v.version in doomed})
    return doomed
