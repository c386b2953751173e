"""How an experiment stands, for someone who knows no statistics. Only a verdict may read as one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from string import ascii_uppercase
from typing import Literal, NamedTuple

from butfor.reports import verdicts
from butfor.reports.experiments import ExperimentTerms, Variant
from butfor.reports.lift import Comparison, ExperimentResult, Segment
from butfor.reports.stored import LIFT, PAST_LIFTS
from butfor_service.console.placements.rules import OBJECTIVES
from butfor_service.console.shell.formats import capital, minute, percent, span
from butfor_service.runtime.watcher import Watcher

Stage = Literal["pending", "broken", "rehearsal", "open", "decided"]


class Pair(NamedTuple):
    """One group against another, on each metric."""

    arm: str
    against: str
    conversion: Comparison
    orders: Comparison
    revenue: Comparison

    @property
    def telling(self) -> list[Comparison]:
        """Its verdict that matters most, and then any that goes the other way."""
        decided = list(filter(is_decided, (self.revenue, self.conversion, self.orders)))
        return decided[:1] + [each for each in decided if each.verdict != decided[0].verdict][:1]


def variant_terms(variant: Variant) -> str:
    """What sets it apart."""
    model = f"model version {variant.model}" if variant.model else "the active model"
    return f"{model}, aiming for {OBJECTIVES[variant.objective]}" if variant.objective else model


def is_decided(comparison: Comparison) -> bool:
    """Whether it has a verdict."""
    return comparison.verdict != "inconclusive"


def _pairs_in(comparisons: Sequence[Comparison]) -> list[Pair]:
    """Those of butfor's own arm come first, and of these the one against the holdout."""
    pairs = [Pair(*arms, *theirs) for arms, theirs in groupby(comparisons, attrgetter("arm", "against"))]
    return sorted(pairs, key=lambda pair: (pair.arm == "baseline", pair.arm != "model", pair.against != "holdout"))


@dataclass(frozen=True)
class Standing:
    """An experiment, and its stored result if that is of the experiment as it now is."""

    terms: ExperimentTerms
    result: ExperimentResult | None = None
    worked_out_at: int | None = None

    @cached_property
    def pairs(self) -> list[Pair]:
        """Empty if its figures must not be read."""
        return _pairs_in(self.result.comparisons) if self.result and self.result.sample_ratio_ok else []

    @cached_property
    def stage(self) -> Stage:
        """`open` is with no verdict, whether it runs or not."""
        if self.result is None:
            return "pending"
        if not self.result.sample_ratio_ok:
            return "broken"
        return "rehearsal" if self.terms.aa else "decided" if self._findings else "open"

    @property
    def tone(self) -> str:
        """`better` and `worse` are for verdicts alone."""
        if self.stage == "decided":
            return self._findings[0].verdict
        return "warning" if self.stage == "broken" or self._is_false_alarm else "neutral"

    @property
    def knows_money(self) -> bool:
        """Whether butfor's own arm has a verdict on revenue."""
        return any(pair.arm == "model" and is_decided(pair.revenue) for pair in self.money_pairs)

    @property
    def money_pairs(self) -> list[Pair]:
        """Those whose extra revenue is shown: of butfor's own arm, or if that is only the yardstick, of a variant."""
        totals = ((pair, pair.revenue.extra_revenue) for pair in self.pairs if pair.arm == self.pairs[0].arm)
        return [] if self.terms.aa else [pair for pair, total in totals if total and total.low is not None]

    @property
    def headline(self) -> str:
        """In one sentence."""
        if self.stage == "decided":
            return self._told(self._findings[0])
        return {
            "pending": "The result is being worked out.",
            "broken": "Do not trust this experiment.",
            "rehearsal": "This is a rehearsal, and says nothing of what butfor earns.",
            "open": "Too early to tell." if self.terms.running else "It stopped with no answer.",
        }[self.stage]

    @property
    def explanation(self) -> str:
        """What follows the headline."""
        if self.result is None:
            return "That takes seconds, or about a minute for a million people."
        if self.stage == "broken":
            return "The groups are not of the sizes that they should be, so people are being lost from one of them."
        if self.stage == "rehearsal":
            found = (
                "One has shown all the same. That happens by chance now and then, and else means a fault in the wiring."
                if self._is_false_alarm
                else "None has."
            )
            return f"Every group gets the same lists, so no difference should show. {found}"
        asides = [each for pair in self.pairs if pair.arm == "baseline" for each in pair.telling]
        why = [] if self._findings else [self._why_open(self.result)]
        return " ".join([*why, *map(self._told, self._findings[1:] + asides)])

    def group(self, arm: str) -> str:
        """As a sentence calls it."""
        return (
            f"group {ascii_uppercase[list(self.terms.shares).index(arm)]}" if self.terms.aa else verdicts.arm_name(arm)
        )

    def segments(self, pair: Pair) -> list[tuple[Segment, Pair]]:
        """The same two groups, within each segment."""
        cells = self.result.segments if self.result else ()
        return [(cell, each) for cell in cells for each in _pairs_in(cell.comparisons) if each[:2] == pair[:2]]

    def cautions(self) -> Iterator[str]:
        """What must be known before the figures are believed."""
        for each in self.terms.stopped_arms:
            yield (
                f"{capital(self.group(each.arm))} did worse, and was stopped on {minute(each.at)}. Its people have had "
                "the old recommender since, and its figures are those of that moment."
            )
        if self.terms.was_paused:
            yield "butfor was paused for part of the time, which makes any difference look smaller."
        if self.result and (sales := verdicts.many_of_nobody(self.result)):
            yield (
                f"{percent(sales.of_nobody / sales.total, 0)} of the sales belong to nobody who took part, and count "
                "for no group. Usually the shop has not told butfor which guest became which customer."
            )
        if self.result and verdicts.many_crossed(self.result):
            yield (
                f"{self.result.crossed:,} people saw another group's lists before they logged in, so the true "
                "difference may be larger than it looks."
            )

    @cached_property
    def _findings(self) -> list[Comparison]:
        """Bad news of butfor's own arm comes first."""
        found = [pair.telling for pair in self.pairs if pair.telling and pair.arm != "baseline"]
        found.sort(key=lambda told: (told[0].arm, told[0].verdict) != ("model", "worse"))
        return [each for told in found for each in told]

    @property
    def _is_false_alarm(self) -> bool:
        return self.terms.aa and any(pair.telling for pair in self.pairs)

    def _told(self, found: Comparison) -> str:
        is_better = found.verdict == "better"
        what = {
            "revenue": "brings in more money" if is_better else "brings in less money",
            "conversion": "gets more people to buy" if is_better else "gets fewer people to buy",
            "count": "brings in more orders" if is_better else "brings in fewer orders",
        }[found.metric]
        return f"{capital(self.group(found.arm))} {what} than {self.group(found.against)}."

    def _why_open(self, result: ExperimentResult) -> str:
        followed = f"Each person's purchases are followed for {span(self.terms.horizon)}"
        if not verdicts.enrolled(result):
            return (
                "Nobody has taken part yet: people join when they first ask for a list."
                if result.running
                else (f"{followed}, and nobody had been followed for that long.")
            )
        if result.first_result_at:
            return f"{followed}, so the first figures come on {minute(result.first_result_at)}."
        if not any(pair.conversion.absolute and pair.conversion.absolute.low is not None for pair in self.pairs):
            return "Too few people have bought anything to compare the groups."
        chance = "Any difference between butfor and the other groups could be chance"
        return f"{chance}, so far." if result.running else f"{chance}. That does not show that there is none."


def standings(watcher: Watcher) -> list[Standing]:
    """Of every experiment, newest first."""
    reports, results = watcher.reports, {}
    for name, past in (reports.get(PAST_LIFTS) or {}).items():
        results[name, False] = past.result, past.worked_out_at
    if stored := reports.get(LIFT):
        for result in stored.lift, *stored.others:
            results[result.experiment or "", result.running] = result, reports.times[LIFT.name]
    terms = (each.terms() for each in reversed(watcher.controls.assigner.experiments))
    return [Standing(each, *results.get((each.name, each.running), ())) for each in terms]
