"""One arm against another, among some of an experiment's people."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from butfor.experiments.design import Design
from butfor.reports.lift import (
    METRICS,
    Comparison,
    ExtraRevenue,
    LiftOverTime,
    Look,
    Metric,
    Provisional,
    RevenueStep,
)
from butfor.statistics.lift import Interval, Lift, cap, capped_and_adjusted, lift
from butfor.times import FOREVER, format_duration, rfc3339

LOOKS = 24  # points in the history
CHARTED: tuple[Metric, ...] = "conversion", "revenue"
GUARDED: tuple[Metric, ...] = "conversion", "revenue"


class Pair:
    """The people of two arms, in the order of their enrolment. It can be looked at as of any instant."""

    def __init__(
        self, design: Design, arm: str, against: str, people: pl.DataFrame, *, alpha: float, part: float = 1
    ) -> None:
        """`people` have `Cohort.outcomes`, and are this `part` of the experiment's."""
        self.arm, self.against, self.alpha, self._horizon = arm, against, alpha, design.horizon
        self._planned = design.planned_users * part * (design.shares[arm] + design.shares[against])
        names = [*METRICS, *(f"earlier_{metric}" for metric in METRICS)]
        theirs = people.select("arm", "enrolled_at", *names).filter(pl.col("arm").is_in([arm, against]))
        self._columns = {name: theirs[name].to_numpy() for name in names}
        self._treated, self._closes_at = (
            (theirs["arm"] == arm).to_numpy(),
            theirs["enrolled_at"].to_numpy() + self._horizon,
        )
        self._converted = np.append(0, self._columns["conversion"].cumsum())

    def lift(self, metric: Metric, as_of: int, alpha: float | None = None) -> Lift:
        """Among those whose horizon had closed by then."""
        return self._of_first(self._closed(as_of), metric, alpha or self.alpha)

    def is_worse(self, as_of: int) -> bool:
        """On conversion or on revenue, which share its risk of a false verdict."""
        return any(self.lift(metric, as_of, self.alpha / len(GUARDED)).verdict == "worse" for metric in GUARDED)

    def comparisons(self, as_of: int, ratio_ok: bool) -> Iterator[Comparison]:
        """The lift in each metric. A sample-ratio mismatch voids the verdicts."""
        for metric in METRICS:
            found = self.lift(metric, as_of)
            if not ratio_ok:
                found = replace(found, verdict="inconclusive", reason="the arms' sizes do not fit their shares")
            total = {"extra_revenue": self._extra_revenue(found.absolute, as_of)} if metric == "revenue" else {}
            yield Comparison(arm=self.arm, against=self.against, metric=metric, **vars(found), **total)

    def provisional(self) -> Iterator[Provisional]:
        """Pending people too, with what they have done so far."""
        for metric in METRICS:
            if (found := self.lift(metric, FOREVER)).absolute:
                absolute, relative = found.absolute.estimate, found.relative.estimate if found.relative else None
                yield Provisional(
                    arm=self.arm, against=self.against, metric=metric, absolute=absolute, relative=relative
                )

    def history(self, as_of: int) -> Iterator[LiftOverTime]:
        """The absolute lift as it stood when the first n people's horizons had closed."""
        sizes = [int(n) for n in np.unique(np.linspace(0, self._closed(as_of), LOOKS + 1).round()) if n]
        for metric in CHARTED:
            found = ((n, self._of_first(n, metric, self.alpha).absolute) for n in sizes)
            points = [Look(as_of=rfc3339(int(self._closes_at[n - 1])), users=n, **vars(at)) for n, at in found if at]
            yield LiftOverTime(arm=self.arm, against=self.against, metric=metric, points=points)

    def _closed(self, as_of: int) -> int:
        return int(self._closes_at.searchsorted(as_of, "right"))

    def _of_first(self, n: int, metric: Metric, alpha: float) -> Lift:
        outcomes, earlier = self._columns[metric][:n], self._columns[f"earlier_{metric}"][:n]
        return lift(outcomes, earlier, self._treated[:n], int(self._converted[n]), self._planned, alpha)

    def _extra_revenue(self, per_user: Interval | None, as_of: int) -> ExtraRevenue | None:
        if per_user is None:
            return None
        n = self._closed(as_of)
        revenue, treated = self._columns["revenue"][:n], self._treated[:n]
        capped, adjusted = capped_and_adjusted(revenue, self._columns["earlier_revenue"][:n])
        users, steps = int(treated.sum()), []
        for step, values in ("totals", revenue), ("capped", capped), ("adjusted", adjusted):
            ours, theirs = float(values[treated].mean()), float(values[~treated].mean())
            difference = ours - theirs
            steps.append(
                RevenueStep(step=step, arm=ours, against=theirs, difference=difference, total=difference * users)
            )
        horizon = format_duration(self._horizon)
        return ExtraRevenue(**vars(per_user.times(users)), horizon=horizon, users=users, cap=cap(revenue), steps=steps)
