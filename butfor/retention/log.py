"""Applying a retention period to the log, without losing an experiment's result."""

from sqlalchemy import Connection

from butfor.database.database import Database
from butfor.database.schema import experiments
from butfor.errors import ButforError
from butfor.experiments.result import keep_result, read_result
from butfor.experiments.store import list_experiments
from butfor.imports.lock import import_lock
from butfor.log.deletion import delete_before
from butfor.log.outcomes import lookback
from butfor.log.reader import LogReader
from butfor.reports.lift import ExperimentResult
from butfor.settings import Settings
from butfor.times import now, rfc3339


def prune_log(database: Database, settings: Settings, before: int) -> dict[str, int]:
    """Delete what is older than this instant, but for enrolments and links. Returns how many rows went, by table."""
    with import_lock(database):
        with database.read() as connection:
            results = _results_at_risk(connection, settings, before)
        with database.write() as connection:
            for result in results:
                keep_result(connection, result)
        return delete_before(database, before)


def _results_at_risk(connection: Connection, settings: Settings, before: int) -> list[ExperimentResult]:
    results = []
    for experiment in list_experiments(connection, experiments.c.result.is_(None)):
        if before <= (needed := experiment.started_at - lookback(experiment.horizon)):
            continue
        if experiment.stopped_at is None:
            raise ButforError(
                f"the running experiment {experiment.name!r} needs the log back to "
                f"{rfc3339(needed)}: keep more, or stop it first"
            )
        results.append(read_result(LogReader(connection, now()), settings, experiment.name).result)
    return results
