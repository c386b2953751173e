"""The comparison of one arm against another, among some of an experiment's people."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from butfor.experiments.design import ExperimentDesign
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
from butfor.statistics.lift import Interval, Lift, capped_and_adjusted, choose_cap, lift
from butfor.times import FOREVER, format_duration, rfc3339

HISTORY_POINTS = 24
CHARTED_METRICS: tuple[Metric, ...] = "conversion", "revenue"
GUARDED_METRICS: tuple[Metric, ...] = "conversion", "revenue"  # those that `--stop-if-worse` looks at


class ArmPair:
    """The outcomes of the people of two arms, from which the lift of `arm` over `against` is estimated.

    A person's horizon is the time after enrolment in which their sales count. The people are in order of enrolment, so
    those whose horizon had closed by any instant are the first so many. Every `as_of` is such an instant, in
    microseconds since 1970.
    """

    def __init__(
        self, design: ExperimentDesign, people: pl.DataFrame, *, arm: str, against: str, alpha: float, part: float = 1
    ) -> None:
        """Take the two arms' rows from `people`, which has the columns that `Cohort.outcomes` returns.

        `alpha` is the pair's risk of a false verdict, and `part` is the share of all the experiment's people that
        `people` holds, which is below 1 for one value of a segment.
        """
        self.arm = arm
        self.against = against
        self.alpha = alpha
        self._horizon = design.horizon
        self._planned_users = design.planned_users * part * (design.shares[arm] + design.shares[against])

        outcome_names = [*METRICS, *(f"earlier_{metric}" for metric in METRICS)]
        in_pair = people.select("arm", "enrolled_at", *outcome_names).filter(pl.col("arm").is_in([arm, against]))
        self._outcomes = {name: in_pair[name].to_numpy() for name in outcome_names}
        self._is_treated = (in_pair["arm"] == arm).to_numpy()
        self._closes_at = in_pair["enrolled_at"].to_numpy() + self._horizon
        self._conversions_of_first = np.append(0, self._outcomes["conversion"].cumsum())  # by the number of people

    def lift(self, metric: Metric, as_of: int, alpha: float | None = None) -> Lift:
        """Estimate the lift in one metric, among the people whose horizon had closed by the instant `as_of`.

        The horizon is the time after enrolment in which a person's sales count. `alpha` replaces the pair's own risk of
        a false verdict.
        """
        return self._lift_of_first(self._count_closed(as_of), metric, alpha or self.alpha)

    def is_worse(self, as_of: int) -> bool:
        """Return whether `arm` was significantly worse than `against` by `as_of`, on conversion or on revenue.

        The two metrics share the pair's risk of a false verdict.
        """
        alpha = self.alpha / len(GUARDED_METRICS)
        return any(self.lift(metric, as_of, alpha).verdict == "worse" for metric in GUARDED_METRICS)

    def comparisons(self, as_of: int, ratio_ok: bool) -> Iterator[Comparison]:
        """Yield the lift of `arm` over `against` in each metric as of an instant, with its interval and verdict.

        If `ratio_ok` is false, the arms' sizes do not fit their shares, and every verdict is made inconclusive.
        """
        for metric in METRICS:
            estimate = self.lift(metric, as_of)
            if not ratio_ok:
                estimate = replace(estimate, verdict="inconclusive", reason="the arms' sizes do not fit their shares")
            figures = dict(vars(estimate))
            if metric == "revenue":
                figures["extra_revenue"] = self._extra_revenue(estimate.absolute, as_of)
            yield Comparison(arm=self.arm, against=self.against, metric=metric, **figures)

    def provisional(self) -> Iterator[Provisional]:
        """Yield each metric's lift, with no interval, counting also the people whose time to buy has not run out."""
        for metric in METRICS:
            estimate = self.lift(metric, FOREVER)
            if estimate.absolute:
                yield Provisional(
                    arm=self.arm,
                    against=self.against,
                    metric=metric,
                    absolute=estimate.absolute.estimate,
                    relative=estimate.relative.estimate if estimate.relative else None,
                )

    def history(self, as_of: int) -> Iterator[LiftOverTime]:
        """Yield, for conversion and for revenue, how the absolute lift moved as more horizons closed, up to `as_of`."""
        evenly_spaced = np.linspace(0, self._count_closed(as_of), HISTORY_POINTS + 1).round()
        counts = [int(count) for count in np.unique(evenly_spaced) if count]
        for metric in CHARTED_METRICS:
            points = []
            for count in counts:
                if absolute := self._lift_of_first(count, metric, self.alpha).absolute:
                    closed_at = rfc3339(int(self._closes_at[count - 1]))
                    points.append(Look(as_of=closed_at, users=count, **vars(absolute)))
            yield LiftOverTime(arm=self.arm, against=self.against, metric=metric, points=points)

    def _count_closed(self, as_of: int) -> int:
        return int(self._closes_at.searchsorted(as_of, "right"))

    def _lift_of_first(self, count: int, metric: Metric, alpha: float) -> Lift:
        """Estimate the lift in one metric among the first `count` people to enrol."""
        return lift(
            self._outcomes[metric][:count],
            self._outcomes[f"earlier_{metric}"][:count],
            self._is_treated[:count],
            int(self._conversions_of_first[count]),
            self._planned_users,
            alpha,
        )

    def _extra_revenue(self, per_user: Interval | None, as_of: int) -> ExtraRevenue | None:
        """Scale the lift in revenue per user to all of the arm's users, with the steps from the raw totals to it."""
        if per_user is None:
            return None
        count = self._count_closed(as_of)
        revenue = self._outcomes["revenue"][:count]
        is_treated = self._is_treated[:count]
        users = int(is_treated.sum())
        capped, adjusted = capped_and_adjusted(revenue, self._outcomes["earlier_revenue"][:count])
        steps = []
        for step, values in ("totals", revenue), ("capped", capped), ("adjusted", adjusted):
            in_arm = float(values[is_treated].mean())
            in_other = float(values[~is_treated].mean())
            difference = in_arm - in_other
            steps.append(
                RevenueStep(step=step, arm=in_arm, against=in_other, difference=difference, total=difference * users)
            )
        return ExtraRevenue(
            **vars(per_user.times(users)),
            horizon=format_duration(self._horizon),
            users=users,
            cap=choose_cap(revenue),
            steps=steps,
        )
