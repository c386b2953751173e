"""An experiment's result, in the shape of `GET /v1/lift`."""

from dataclasses import asdict, replace
from itertools import combinations
from typing import Any

import numpy as np
import orjson
import polars as pl
from sqlalchemy import Connection, select, update

from butfor.experiments.experiment import Experiment, find_experiment
from butfor.experiments.outcomes import METRICS, read_outcomes
from butfor.statistics.lift import Lift, lift
from butfor.statistics.sequential import sample_ratio_ok
from butfor.storage.rows import to_json
from butfor.storage.schema import enrolments, experiments
from butfor.times import format_duration, now, rfc3339
from butfor.wording import summary

LOOKS = 24  # points in the history

Result = dict[str, Any]


def read_result(connection: Connection, name: str | None = None) -> Result:
    """Of the named experiment, or else the latest."""
    experiment = find_experiment(connection, name)
    if experiment is None:
        reason = "No experiment has been run. `butfor experiment start NAME` begins one."
        nothing = dict.fromkeys(("experiment", "horizon", "sample_ratio_ok"))
        return nothing | {"as_of": rfc3339(now()), "arms": {}, "comparisons": [], "reason": reason, "summary": reason}
    if kept := connection.scalar(select(experiments.c.result).filter_by(name=experiment.name)):
        return dict(orjson.loads(kept))
    as_of = experiment.stopped_at or now()
    cohort = select(enrolments).where(enrolments.c.experiment == experiment.name, enrolments.c.enrolled_at <= as_of)
    users = read_outcomes(connection, cohort.subquery(), orjson.loads(experiment.goal_events), experiment.horizon)
    return analyse(experiment, users, as_of)


def keep_result(connection: Connection, result: Result) -> None:
    """Until this is called, a stopped experiment's result follows late events and refunds."""
    connection.execute(update(experiments).filter_by(name=result["experiment"]).values(result=to_json(result)))


def analyse(experiment: Experiment, users: pl.DataFrame, as_of: int) -> Result:
    shares = experiment.shares
    closed = users.filter(pl.col("enrolled_at") + experiment.horizon <= as_of)
    enrolled = [int((users["arm"] == arm).sum()) for arm in shares]
    ratio_ok = sample_ratio_ok(enrolled, list(shares.values()))
    running = experiment.stopped_at is None
    pairs = [_Pair(experiment, arm, against) for arm, against in combinations(shares, 2)]

    result: Result = {
        "experiment": experiment.name,
        "horizon": format_duration(experiment.horizon),
        "as_of": rfc3339(as_of),
        "goal_events": orjson.loads(experiment.goal_events),
        "planned_users": experiment.planned_users,
        "running": running,
        "aa": experiment.aa,
        "was_paused": experiment.was_paused,
        "sample_ratio_ok": ratio_ok,
        "arms": {
            arm: {"share": share} | _totals(closed.filter(arm=arm), everyone if running else None)
            for (arm, share), everyone in zip(shares.items(), enrolled, strict=True)
        },
        "comparisons": [each for pair in pairs for each in pair.comparisons(closed, ratio_ok)],
        "provisional": [
            each for pair in pairs for each in pair.provisional(users) if running and users.height > closed.height
        ],
        "history": [each for pair in pairs for each in pair.history(closed)],
    }
    return result | {"summary": summary(result)}


def _totals(closed: pl.DataFrame, enrolled: int | None) -> Result:
    return {
        "users": closed.height,
        "pending": 0 if enrolled is None else enrolled - closed.height,
        "conversions": int(closed["conversion"].sum()),
        "orders": int(closed["count"].sum()),
        "revenue": round(float(closed["revenue"].sum()), 6),
    }


class _Pair:
    def __init__(self, experiment: Experiment, arm: str, against: str) -> None:
        self.experiment, self.arm, self.against = experiment, arm, against
        shares: dict[str, float] = {str(name): share for name, share in experiment.shares.items()}
        self.planned = experiment.planned_users * (shares[arm] + shares[against])

    def comparisons(self, closed: pl.DataFrame, ratio_ok: bool) -> list[Result]:
        users, comparisons = self._theirs(closed), []
        for metric in METRICS:
            found = self._lift(users, metric)
            if not ratio_ok:
                found = replace(found, verdict="inconclusive", reason="the arms' sizes do not fit their shares")
            comparisons.append(self._label(metric) | asdict(found))
            if metric == "revenue":
                total = found.absolute and asdict(found.absolute.times(int(users["treated"].sum())))
                horizon = {"horizon": format_duration(self.experiment.horizon)}
                comparisons[-1]["extra_revenue"] = total and total | horizon
        return comparisons

    def provisional(self, enrolled: pl.DataFrame) -> list[Result]:
        """Pending users too, with what they have done so far: no interval and no verdict."""
        users = self._theirs(enrolled)
        lifts = ((metric, self._lift(users, metric)) for metric in METRICS)
        return [
            self._label(metric)
            | {"absolute": found.absolute.estimate, "relative": found.relative and found.relative.estimate}
            for metric, found in lifts
            if found.absolute
        ]

    def history(self, closed: pl.DataFrame) -> list[Result]:
        """The absolute lift as it stood when the first n users' horizons had closed."""
        users = self._theirs(closed)
        sizes = [int(n) for n in np.unique(np.linspace(0, users.height, LOOKS + 1).round()) if n]
        times = [rfc3339(users["enrolled_at"][n - 1] + self.experiment.horizon) for n in sizes]
        history = []
        for metric in "conversion", "revenue":
            looks = (self._lift(users.head(n), metric).absolute for n in sizes)
            points = [{"as_of": at, "users": n, **asdict(x)} for at, n, x in zip(times, sizes, looks, strict=True) if x]
            history.append(self._label(metric) | {"points": points})
        return history

    def _theirs(self, users: pl.DataFrame) -> pl.DataFrame:
        theirs = users.filter(pl.col("arm").is_in([self.arm, self.against]))
        return theirs.with_columns(treated=pl.col("arm") == self.arm).rechunk()

    def _lift(self, users: pl.DataFrame, metric: str) -> Lift:
        columns = (users[name].to_numpy() for name in (metric, f"earlier_{metric}", "treated"))
        outcomes, earlier, treated = columns
        return lift(outcomes, earlier, treated, int(users["conversion"].sum()), self.planned)

    def _label(self, metric: str) -> Result:
        return {"arm": self.arm, "against": self.against, "metric": metric}
