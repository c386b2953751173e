"""Applying a retention period to the log, and removing old model versions."""

from functools import partial

from sqlalchemy import Connection, select, update

from butfor.errors import ButforError
from butfor.experiments.experiment import list_experiments
from butfor.experiments.outcomes import lookback
from butfor.experiments.result import keep_result, read_result
from butfor.model.store import ModelStore
from butfor.storage import batches, registry
from butfor.storage.database import Database
from butfor.storage.schema import batches as batch_table
from butfor.storage.schema import events, experiments, imported_impressions, models, recommendations
from butfor.storage.state import raise_revision
from butfor.times import rfc3339

KEPT_VERSIONS = 5


def prune_log(database: Database, before: int) -> dict[str, int]:
    """An imported impression with no time is as old as its import. Enrolments and results stay."""
    with batches.exclusively(database):
        with database.read() as connection:
            results = _results_at_risk(connection, before)
        with database.write() as connection:
            for result in results:
                keep_result(connection, result)
        old_imports = select(batch_table.c.id).where(batch_table.c.created_at < before)
        imported = imported_impressions.c
        undated = imported.timestamp.is_(None) & imported.batch_id.in_(old_imports)
        # Recommendations first: one that outlived its events would look ignored.
        delete = partial(batches.delete_in_chunks, database)
        return {
            "recommendations": delete(recommendations, recommendations.c.timestamp < before),
            "events": delete(events, events.c.timestamp < before),
            "imported_impressions": delete(imported_impressions, (imported.timestamp < before) | undated),
        }


def _results_at_risk(connection: Connection, before: int) -> list[dict[str, object]]:
    results = []
    for experiment in list_experiments(connection, experiments.c.result.is_(None)):
        if before <= (needed := experiment.started_at - lookback(experiment.horizon)):
            continue
        if experiment.stopped_at is None:
            raise ButforError(
                f"the running experiment {experiment.name!r} needs the log back to "
                f"{rfc3339(needed)}: keep more, or stop it first"
            )
        results.append(read_result(connection, experiment.name))
    return results


def prune_models(database: Database, store: ModelStore, keep: int = KEPT_VERSIONS) -> list[int]:
    """All but the newest `keep`, the active version and the one that a rollback would return to."""
    with database.write() as connection:
        raise_revision(connection)  # for its lock, so that nothing is promoted meanwhile
        versions = registry.versions(connection)
        needed = {number for v in versions if v.active for number in (v.version, v.replaced)}
        old = [v for v in versions[: max(len(versions) - keep, 0)] if v.version not in needed]
        doomed = [v.version for v in old if not v.pruned]
        connection.execute(update(models).where(models.c.version.in_(doomed)).values(pruned=True))
    store.remove({v.folder for v in versions if v.pruned or v.version in doomed})
    return doomed
