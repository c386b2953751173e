"""An experiment's result, from the log to the shape of `GET /v1/lift`."""

from typing import NamedTuple

import polars as pl
from sqlalchemy import Connection, select, update

from butfor.database.rows import to_json
from butfor.database.schema import experiments
from butfor.experiments.analysis import Analysis
from butfor.experiments.experiment import Experiment
from butfor.experiments.guard import read_frozen, with_frozen
from butfor.experiments.segments import read_segments
from butfor.experiments.store import find_experiment
from butfor.log.attribution import read_attributed
from butfor.log.cohorts import read_cohort, read_requests_outside, read_sales
from butfor.log.outcomes import Cohort, lookback
from butfor.log.reader import LogReader
from butfor.reports import verdicts
from butfor.reports.lift import ExperimentResult, GoalEvents
from butfor.settings import Settings
from butfor.times import rfc3339


class Reading(NamedTuple):
    """A result, and the arms that should be stopped because of it."""

    result: ExperimentResult
    worse_arms: list[str]


def read_result(log: LogReader, settings: Settings, name: str | None = None) -> Reading:
    """Of the named experiment, or else the latest. A stopped one too follows late events, refunds and links."""
    experiment = find_experiment(log.connection, name)
    if experiment is None:
        return Reading(_no_result(log.until), [])
    if kept := log.connection.scalar(select(experiments.c.result).filter_by(name=experiment.name)):
        return Reading(ExperimentResult.model_validate_json(kept), [])

    as_of = experiment.stopped_at or log.until
    cohort = read_cohort(log, experiment.name, as_of)
    sales = _read_sales(log, settings, experiment)
    people = _with_crossed_outside(log, experiment, cohort, as_of, cohort.outcomes(sales, experiment.horizon))
    analysis = Analysis(experiment, people, cohort.draws, read_segments(log.connection, cohort, experiment.segments))
    result = with_frozen(analysis.result(as_of), read_frozen(log.connection, experiment.name))
    counts = _goal_events(log, experiment, cohort, as_of, sales)
    result = result.model_copy(update={"currency": settings.currency, "goal_event_counts": counts})
    result = result.model_copy(update={"summary": verdicts.summary(result), "warnings": verdicts.warnings(result)})
    guarded = experiment.stop_if_worse and experiment.stopped_at is None
    return Reading(result, analysis.worse_arms(as_of) if guarded else [])


def keep_result(connection: Connection, result: ExperimentResult) -> None:
    """Store a stopped experiment's result for good."""
    connection.execute(update(experiments).filter_by(name=result.experiment).values(result=to_json(result.document())))


def _no_result(as_of: int) -> ExperimentResult:
    reason = "No experiment has been run. `butfor experiment start NAME` begins one."
    nothing = {"experiment": None, "horizon": None, "sample_ratio_ok": None}
    return ExperimentResult(**nothing, as_of=rfc3339(as_of), arms={}, comparisons=[], reason=reason, summary=reason)


def _read_sales(log: LogReader, settings: Settings, experiment: Experiment) -> pl.DataFrame:
    goals, start = experiment.goal_events, experiment.started_at
    sales = read_sales(log, goals, start - lookback(experiment.horizon))
    attributed = read_attributed(log, sales, goals, settings.reward_rule, start, experiment.placements)
    return sales.with_columns(attributed=attributed).drop("item_id")


def _with_crossed_outside(
    log: LogReader, experiment: Experiment, cohort: Cohort, as_of: int, people: pl.DataFrame
) -> pl.DataFrame:
    """A fresh cookie outside the traffic enrols nowhere, yet meets the default arm."""
    if not experiment.ramps:
        return people
    ids = cohort.ids.filter(pl.col("person").is_duplicated())
    met = read_requests_outside(
        log, ids["user_id"], experiment.name, (experiment.started_at, as_of), experiment.placements
    )
    met = met.join(ids, on="user_id").join(people.select("person", own="arm"), on="person")
    crossed = met.filter(pl.col("last") > pl.col("enrolled_at"), pl.col("arm") != pl.col("own"))["person"]
    return people.with_columns(pl.col("crossed") | pl.col("person").is_in(crossed.implode()))


def _goal_events(log: LogReader, experiment: Experiment, cohort: Cohort, as_of: int, sales: pl.DataFrame) -> GoalEvents:
    """Where only some people or placements enrol, whoever has asked for any list is accounted for."""
    period = experiment.started_at, as_of
    meanwhile = sales.filter(pl.col("timestamp").is_between(*period), pl.col("value").fill_null(0) >= 0)
    strays = meanwhile.select("user_id").join(cohort.ids, on="user_id", how="anti")
    if experiment.ramps or experiment.placements:
        strays = log.as_people(strays)
        asked = log.as_people(read_requests_outside(log, log.ids_of(strays["user_id"]), experiment.name, period, ()))
        strays = strays.join(asked, on="user_id", how="anti")
    return GoalEvents(total=meanwhile.height, of_nobody=strays.height)
