"""All that `butfor lift` and `GET /v1/lift` say."""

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
    """Of the named experiment, or else the latest."""
    log = LogReader(connection, now())
    return _with_exploration(log, settings, read_result(log, settings, name).result)


def refresh_lift(database: Database, settings: Settings) -> None:
    """Work out the lift of the latest experiment and of any other that runs, and store it for the workers. An arm that
    is guarded and worse is stopped."""
    started = time.monotonic()
    with database.read() as connection:
        log = LogReader(connection, now())
        earlier = [each.name for each in list_experiments(connection)[:-1] if each.stopped_at is None]
        latest, *others = readings = [read_result(log, settings, name) for name in (None, *earlier)]
        lift = _with_exploration(log, settings, latest.result)
    worse = [reading for reading in readings if reading.worse_arms]
    with database.write() as connection:
        for result, arms in worse:
            stop_arms(connection, result, arms)
        seconds = time.monotonic() - started
        LIFT.write(connection, TimedLift(lift=lift, seconds=seconds, others=[each.result for each in others]))
    if worse:
        refresh_lift(database, settings)  # so that the stored copy says so


def read_past_results(log: LogReader, settings: Settings) -> dict[str, PastResult]:
    """The stopped experiments' stored results, with the missing ones worked out, or else the stalest: refunds and links
    can still change it."""
    stored = PAST_LIFTS.read(log.connection) if PAST_LIFTS.name in report_times(log.connection) else {}
    stopped = [each.name for each in list_experiments(log.connection, ~RUNNING)]
    results = {name: stored[name] for name in stopped if name in stored}
    missing = [name for name in stopped if name not in stored]
    for name in missing or sorted(results, key=lambda name: results[name].worked_out_at)[:1]:
        results[name] = PastResult(result=read_result(log, settings, name).result, worked_out_at=log.until)
    return results


def _with_exploration(log: LogReader, settings: Settings, result: ExperimentResult) -> LiftReport:
    return LiftReport(**result.document(), exploration=read_exploration(log, settings.reward_rule))
