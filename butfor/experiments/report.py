"""The lift report, which `butfor lift` and `GET /v1/lift` give, and its stored copies."""

import time

from sqlalchemy import Connection

from butfor.database.database import Database
from butfor.experiments.exploration import read_exploration
from butfor.experiments.guard import stop_arms
from butfor.experiments.result import read_result
from butfor.experiments.store import RUNNING, list_experiments
from butfor.log.reader import LogReader
from butfor.reports.lift import ExperimentResult, LiftReport, PastResult, TimedLift
from butfor.reports.stored import LIFT, PAST_LIFTS, report_times
from butfor.settings import Settings
from butfor.times import now


def read_lift(connection: Connection, settings: Settings, name: str | None = None) -> LiftReport:
    """Compute the lift report of the named experiment, or by default of the latest, from the log as it stands now."""
    log = LogReader(connection, now())
    return _with_exploration(log, settings, read_result(log, settings, name).result)


def refresh_lift(database: Database, settings: Settings) -> None:
    """Compute the results of the latest experiment and of any other that runs, and store them for the service.

    Any arm that is found worse under `--stop-if-worse` is stopped.
    """
    started = time.monotonic()
    with database.read() as connection:
        log = LogReader(connection, now())
        latest = read_result(log, settings)
        others = [
            read_result(log, settings, experiment.name)
            for experiment in list_experiments(connection)[:-1]
            if experiment.stopped_at is None
        ]
        lift = _with_exploration(log, settings, latest.result)
    with_worse_arms = [judged for judged in (latest, *others) if judged.worse_arms]
    with database.write() as connection:
        for judged in with_worse_arms:
            stop_arms(connection, judged.result, judged.worse_arms)
        seconds = time.monotonic() - started
        LIFT.write(connection, TimedLift(lift=lift, seconds=seconds, others=[judged.result for judged in others]))
    if with_worse_arms:
        refresh_lift(database, settings)  # so that the stored copy shows them as stopped


def read_past_results(log: LogReader, settings: Settings) -> dict[str, PastResult]:
    """Return every stopped experiment's result by name, reusing the stored copies and computing the missing ones.

    If none is missing, the oldest copy is computed again, since refunds and new links between ids can still change it.
    Nothing is stored.
    """
    stored = PAST_LIFTS.read(log.connection) if PAST_LIFTS.name in report_times(log.connection) else {}
    stopped_names = [experiment.name for experiment in list_experiments(log.connection, ~RUNNING)]
    results = {name: stored[name] for name in stopped_names if name in stored}
    to_compute = [name for name in stopped_names if name not in stored]
    if results and not to_compute:
        to_compute = [min(results, key=lambda name: results[name].worked_out_at)]
    for name in to_compute:
        results[name] = PastResult(result=read_result(log, settings, name).result, worked_out_at=log.until)
    return results


def _with_exploration(log: LogReader, settings: Settings, result: ExperimentResult) -> LiftReport:
    return LiftReport(**result.document(), exploration=read_exploration(log, settings.reward_rule))
