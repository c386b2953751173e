"""An experiment's result, in the shape of `GET /v1/lift`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import orjson
import polars as pl
from sqlalchemy import Connection, select, update

from butfor.database.rows import to_json
from butfor.database.schema import experiments
from butfor.experiments.experiment import Experiment, find_experiment
from butfor.log.outcomes import outcomes_of_experiment
from butfor.log.reader import LogReader
from butfor.reports import wording
from butfor.reports.lift import (
    METRICS,
    ArmTotals,
    Comparison,
    ExperimentResult,
    ExtraRevenue,
    LiftOverTime,
    Look,
    Metric,
    Provisional,
)
from butfor.settings import Arm
from butfor.statistics.lift import Lift, lift
from butfor.statistics.sequential import sample_ratio_ok
from butfor.times import format_duration, now, rfc3339

LOOKS = 24  # points in the history
CHARTED: tuple[Metric, ...] = "conversion", "revenue"


def read_result(connection: Connection, name: str | None = None) -> ExperimentResult:
    """Of the named experiment, or else the latest."""
    experiment = find_experiment(connection, name)
    if experiment is None:
        return _no_result("No experiment has been run. `butfor experiment start NAME` begins one.")
    if kept := connection.scalar(select(experiments.c.result).filter_by(name=experiment.name)):
        return ExperimentResult.model_validate_json(kept)
    log = LogReader(connection, now())  # a stopped experiment too follows late events and refunds
    as_of, goal_events = experiment.stopped_at or log.until, orjson.loads(experiment.goal_events)
    return _analyse(
        experiment, outcomes_of_experiment(log, experiment.name, as_of, goal_events, experiment.horizon), as_of
    )


def keep_result(connection: Connection, result: ExperimentResult) -> None:
    """Store a stopped experiment's result for good. Until then, it follows late events and refunds."""
    connection.execute(update(experiments).filter_by(name=result.experiment).values(result=to_json(result.document())))


def _no_result(reason: str) -> ExperimentResult:
    return ExperimentResult(
        experiment=None,
        horizon=None,
        as_of=rfc3339(now()),
        sample_ratio_ok=None,
        arms={},
        comparisons=[],
        reason=reason,
        summary=reason,
    )


def _analyse(experiment: Experiment, users: pl.DataFrame, as_of: int) -> ExperimentResult:
    shares, running = experiment.shares, experiment.stopped_at is None
    closed = users.filter(pl.col("enrolled_at") + experiment.horizon <= as_of)
    enrolled = {arm: int((users["arm"] == arm).sum()) for arm in shares}
    ratio_ok = sample_ratio_ok(list(enrolled.values()), list(shares.values()))
    any_pending = running and users.height > closed.height
    pairs = [_Pair(experiment, arm, against) for arm, against in combinations(shares, 2)]
    result = ExperimentResult(
        experiment=experiment.name,
        horizon=format_duration(experiment.horizon),
        as_of=rfc3339(as_of),
        goal_events=orjson.loads(experiment.goal_events),
        planned_users=experiment.planned_users,
        running=running,
        aa=experiment.aa,
        was_paused=experiment.was_paused,
        sample_ratio_ok=ratio_ok,
        arms={arm: _totals(shares[arm], closed.filter(arm=arm), enrolled[arm] if running else None) for arm in shares},
        comparisons=[each for pair in pairs for each in pair.comparisons(closed, ratio_ok)],
        provisional=[each for pair in pairs for each in pair.provisional(users)] if any_pending else [],
        history=[each for pair in pairs for each in pair.history(closed)],
        summary="",
    )
    return result.model_copy(update={"summary": wording.summary(result)})


def _totals(share: float, closed: pl.DataFrame, enrolled: int | None) -> ArmTotals:
    return ArmTotals(
        share=share,
        users=closed.height,
        pending=0 if enrolled is None else enrolled - closed.height,
        conversions=int(closed["conversion"].sum()),
        orders=int(closed["count"].sum()),
        revenue=round(float(closed["revenue"].sum()), 6),
    )


class _Pair:
    """One arm against another."""

    def __init__(self, experiment: Experiment, arm: Arm, against: Arm) -> None:
        self.experiment, self.arm, self.against = experiment, arm, against
        self.planned = experiment.planned_users * (experiment.shares[arm] + experiment.shares[against])

    def comparisons(self, closed: pl.DataFrame, ratio_ok: bool) -> Iterator[Comparison]:
        """The lift in each metric. A sample-ratio mismatch voids the verdicts."""
        users = self._theirs(closed)
        for metric in METRICS:
            found = self._lift(users, metric)
            if not ratio_ok:
                found = replace(found, verdict="inconclusive", reason="the arms' sizes do not fit their shares")
            total = {"extra_revenue": self._extra_revenue(found, users)} if metric == "revenue" else {}
            yield Comparison(arm=self.arm, against=self.against, metric=metric, **vars(found), **total)

    def provisional(self, enrolled: pl.DataFrame) -> Iterator[Provisional]:
        """Pending users too, with what they have done so far."""
        users = self._theirs(enrolled)
        for metric in METRICS:
            if (found := self._lift(users, metric)).absolute:
                absolute, relative = found.absolute.estimate, found.relative.estimate if found.relative else None
                yield Provisional(
                    arm=self.arm, against=self.against, metric=metric, absolute=absolute, relative=relative
                )

    def history(self, closed: pl.DataFrame) -> Iterator[LiftOverTime]:
        """The absolute lift as it stood when the first n users' horizons had closed."""
        users = self._theirs(closed)
        sizes = [int(n) for n in np.unique(np.linspace(0, users.height, LOOKS + 1).round()) if n]
        for metric in CHARTED:
            points = [look for n in sizes if (look := self._look(users.head(n), metric))]
            yield LiftOverTime(arm=self.arm, against=self.against, metric=metric, points=points)

    def _look(self, users: pl.DataFrame, metric: Metric) -> Look | None:
        if (absolute := self._lift(users, metric).absolute) is None:
            return None
        last_closed = users["enrolled_at"][-1] + self.experiment.horizon
        return Look(as_of=rfc3339(last_closed), users=users.height, **vars(absolute))

    def _extra_revenue(self, found: Lift, users: pl.DataFrame) -> ExtraRevenue | None:
        if found.absolute is None:
            return None
        total = found.absolute.times(int(users["treated"].sum()))
        return ExtraRevenue(**vars(total), horizon=format_duration(self.experiment.horizon))

    def _theirs(self, users: pl.DataFrame) -> pl.DataFrame:
        theirs = users.filter(pl.col("arm").is_in([self.arm, self.against]))
        return theirs.with_columns(treated=pl.col("arm") == self.arm).rechunk()

    def _lift(self, users: pl.DataFrame, metric: Metric) -> Lift:
        outcomes, earlier, treated = (users[name].to_numpy() for name in (metric, f"earlier_{metric}", "treated"))
        return lift(outcomes, earlier, treated, int(users["conversion"].sum()), self.planned)
