"""From what an experiment's people did to its result. It knows nothing of SQL, so simulations run it as it is."""

from collections.abc import Mapping, Sequence

import polars as pl

from butfor.experiments.experiment import Experiment
from butfor.experiments.pairs import Pair
from butfor.experiments.segments import cells
from butfor.reports.lift import ArmTotals, ExperimentResult, Period, Segment
from butfor.statistics.sequential import sample_ratio_ok
from butfor.times import format_duration, rfc3339


class Analysis:
    """Every pair of arms, among all people and in each segment."""

    def __init__(
        self, experiment: Experiment, people: pl.DataFrame, draws: Mapping[str, int], segments: Sequence[pl.Series] = ()
    ) -> None:
        """`people` and `draws` are a `Cohort`'s, the first with their outcomes."""
        self.experiment, self._people, shares = experiment, people, experiment.shares
        self.ratio_ok = sample_ratio_ok([draws.get(arm, 0) for arm in shares], list(shares.values()))
        self.pairs = self._pairs(people, experiment.alpha)
        self._cells = list(cells(people, segments))
        self.pairs_by_cell = [self._pairs(theirs, experiment.alpha / len(self._cells)) for *_, theirs in self._cells]

    def worse_arms(self, as_of: int) -> list[str]:
        """Those that `--stop-if-worse` should stop now."""
        experiment = self.experiment
        control = "baseline" if experiment.baseline else "holdout"
        exempt = {"baseline", *(each.arm for each in experiment.stopped_arms)}
        guarded = (pair for pair in self.pairs if pair.against == control and pair.arm not in exempt)
        return [pair.arm for pair in guarded if pair.is_worse(as_of)] if self.ratio_ok else []

    def result(self, as_of: int) -> ExperimentResult:
        """With no `summary` yet."""
        experiment, people = self.experiment, self._people
        times = people["enrolled_at"]
        closed = times.filter(times + experiment.horizon <= as_of)
        running = experiment.stopped_at is None
        any_pending = running and len(closed) < len(times)
        return ExperimentResult(
            **experiment.terms().model_dump(include=set(ExperimentResult.model_fields) - {"segments", "horizon"}),
            experiment=experiment.name,
            horizon=format_duration(experiment.horizon),
            as_of=rfc3339(as_of),
            period=_period(closed, experiment.horizon),
            first_result_at=rfc3339(times[0] + experiment.horizon) if any_pending and closed.is_empty() else None,
            goal_events=list(experiment.goal_events),
            alpha=experiment.alpha,
            sample_ratio_ok=self.ratio_ok,
            arms=self._totals(people, as_of),
            crossed=int(people["crossed"].sum()),
            comparisons=[each for pair in self.pairs for each in pair.comparisons(as_of, self.ratio_ok)],
            segments=[
                Segment(
                    segment=name,
                    value=value,
                    arms=self._totals(theirs, as_of),
                    comparisons=[each for pair in pairs for each in pair.comparisons(as_of, self.ratio_ok)],
                )
                for (name, value, theirs), pairs in zip(self._cells, self.pairs_by_cell, strict=True)
            ],
            provisional=[each for pair in self.pairs for each in pair.provisional()] if any_pending else [],
            history=[each for pair in self.pairs for each in pair.history(as_of)],
            summary="",
        )

    def _pairs(self, people: pl.DataFrame, alpha: float) -> list[Pair]:
        part = people.height / self._people.height if people.height else 1
        return [Pair(self.experiment, *arms, people, alpha=alpha, part=part) for arms in self.experiment.pairs]

    def _totals(self, people: pl.DataFrame, as_of: int) -> dict[str, ArmTotals]:
        experiment, totals = self.experiment, {}
        for arm, share in experiment.shares.items():
            theirs = people.filter(arm=arm)
            closed = theirs.filter(pl.col("enrolled_at") + experiment.horizon <= as_of)
            totals[arm] = ArmTotals(
                share=share,
                users=closed.height,
                pending=theirs.height - closed.height if experiment.stopped_at is None else 0,
                conversions=int(closed["conversion"].sum()),
                orders=int(closed["count"].sum()),
                revenue=round(float(closed["revenue"].sum()), 6),
                attributed_revenue=round(float(closed["attributed"].sum()), 6),
                crossed=int(theirs["crossed"].sum()),
            )
        return totals


def _period(enrolled_at: pl.Series, horizon: int) -> Period | None:
    if enrolled_at.is_empty():
        return None
    first, last = enrolled_at[0], enrolled_at[-1]
    return Period(first_enrolled_at=rfc3339(first), last_enrolled_at=rfc3339(last), closed_at=rfc3339(last + horizon))
