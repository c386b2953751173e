"""Deleting old model versions."""

from sqlalchemy import update

from butfor.database.database import Database
from butfor.database.schema import models
from butfor.database.state import raise_revision
from butfor.experiments.assignment import ArmAssigner
from butfor.experiments.store import list_experiments
from butfor.model import registry
from butfor.model.store import ModelStore

KEPT_VERSIONS = 5


def prune_models(database: Database, store: ModelStore, keep: int = KEPT_VERSIONS) -> list[int]:
    """Delete the files of old model versions, mark those versions as pruned, and return their numbers.

    These stay: the newest `keep` versions, the active one, the one that a rollback would return to, and any that a
    running experiment's variant names.
    """
    with database.write() as connection:
        raise_revision(connection)  # for its lock, so that nothing is promoted meanwhile
        entries = registry.versions(connection)
        needed: set[int | None] = set(ArmAssigner(list_experiments(connection)).model_versions)
        for entry in entries:
            if entry.active:
                needed |= {entry.version, entry.replaced}
        older = entries[: max(len(entries) - keep, 0)]
        to_prune = [entry.version for entry in older if entry.version not in needed and not entry.pruned]
        connection.execute(update(models).where(models.c.version.in_(to_prune)).values(pruned=True))
    # With those that were pruned before, in case that run was killed before it had deleted their files.
    store.remove({entry.folder for entry in entries if entry.pruned or entry.version in to_prune})
    return to_prune
