"""How an experiment stands, in words for someone who knows no statistics.

Nothing here may read as a verdict unless the statistics have given one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Literal

from butfor.reports import costs, verdicts
from butfor.reports.experiments import ExperimentTerms, Variant
from butfor.reports.lift import Comparison, ExperimentResult, Segment
from butfor.reports.wording import HANGS_ON_UNKNOWN_COSTS
from butfor_service.console.experiments.pairs import PairComparisons, group_into_pairs, is_decided
from butfor_service.console.placements.rules import OBJECTIVES
from butfor_service.console.shell.formats import ago, capital, minute, percent, span

Stage = Literal["pending", "broken", "unwired", "rehearsal", "open", "decided"]

_VERDICT_PHRASES = {
    "profit": {"better": "makes more profit", "worse": "makes less profit"},
    "revenue": {"better": "brings in more money", "worse": "brings in less money"},
    "conversion": {"better": "gets more people to buy", "worse": "gets fewer people to buy"},
    "count": {"better": "brings in more orders", "worse": "brings in fewer orders"},
}


@dataclass(frozen=True)
class ExperimentSummary:
    """An experiment's terms and its stored result, with the sentences and figures that the pages show of them."""

    terms: ExperimentTerms
    result: ExperimentResult | None = None  # None until one is stored for the experiment as it is: running or stopped
    worked_out_at: int | None = None
    failure: str | None = None  # why the result could not be worked out at the latest attempt
    reports_are_current: bool = True

    @cached_property
    def pairs(self) -> list[PairComparisons]:
        """The result's comparisons by pair of arms, or none with no result or a failed sample-ratio check."""
        if not (self.result and self.result.sample_ratio_ok):
            return []
        return group_into_pairs(self.result.comparisons)

    @cached_property
    def stage(self) -> Stage:
        """The kind of answer that the experiment has so far.

        It is `pending` with no result, `broken` if the arms' sizes are wrong, `unwired` if lists were served and yet
        nobody counts, `rehearsal` for an A/A test, `decided` with a verdict, and `open` with none, whether the
        experiment still runs or not.
        """
        if self.result is None:
            return "pending"
        if not self.result.sample_ratio_ok:
            return "broken"
        if verdicts.explain_nobody_counts(self.result):
            return "unwired"
        if self.terms.aa:
            return "rehearsal"
        return "decided" if self._findings else "open"

    @property
    def tone(self) -> str:
        """The headline's CSS class: `better` or `worse` only for a verdict, else `warning` or `neutral`."""
        if self.stage == "decided":
            return self._findings[0].verdict
        return "warning" if self.stage in ("broken", "unwired") or self._is_false_alarm else "neutral"

    @property
    def has_money_verdict(self) -> bool:
        """Whether butfor's own arm has a verdict on revenue or profit, with an extra amount to show."""
        own_pairs = [pair for pair in self.money_pairs if pair.arm == "model"]
        return any(is_decided(pair.revenue) or (pair.profit and is_decided(pair.profit)) for pair in own_pairs)

    @property
    def money_pairs(self) -> list[PairComparisons]:
        """The pairs of arms whose extra money heads the page, which are none for an A/A test.

        They are arm `model` against each other arm, and then each variant against `model`. A pair whose extra revenue
        has no interval yet is left out.
        """
        leading = [pair for pair in self.pairs if "model" in (pair.arm, pair.against)]
        return [pair for pair in leading if self.has_extra_money(pair)]

    def has_extra_money(self, pair: PairComparisons) -> bool:
        """Return whether a pair of arms has an extra revenue to show: one with an interval, and not in an A/A test."""
        extra_revenue = pair.revenue.extra_revenue
        return not self.terms.aa and extra_revenue is not None and extra_revenue.low is not None

    @property
    def losses_of_butfor(self) -> list[str]:
        """A sentence for each arm that butfor's own did worse than."""
        return self.losses_of("model")

    def losses_of(self, arm: str) -> list[str]:
        """Return a sentence for each arm that this one did worse than. An A/A test has none."""
        if self.terms.aa:
            return []
        losses = [finding for finding in self._findings if finding.arm == arm and finding.verdict == "worse"]
        if not losses and any(stopped.arm == arm for stopped in self.terms.stopped_arms):
            return [f"{capital(self.group_name(arm))} did worse, and its group was stopped."]
        return [self._describe_verdict(loss) for loss in losses]

    @property
    def has_beaten_old_recommender(self) -> bool:
        """Whether butfor's own arm did better than the baseline, and worse than no arm."""
        return self._has_won("model", against="baseline") and not self.losses_of_butfor

    @property
    def winning_variants(self) -> list[Variant]:
        """The variants that did better than butfor's own arm."""
        return [variant for variant in self.terms.variants if self._has_won(variant.name, against="model")]

    def _has_won(self, arm: str, *, against: str) -> bool:
        """Return whether an arm did better than another on some measure, and worse on none."""
        pairs = [pair for pair in self.pairs if (pair.arm, pair.against) == (arm, against)]
        found = {comparison.verdict for pair in pairs for comparison in pair.main_verdicts}
        return found == {"better"} and not self.terms.aa

    @property
    def cost_coverage(self) -> str | None:
        """The sentences that say how much of the revenue has a known cost, if any of it has."""
        return costs.describe_cost_coverage(self.result) if self.result else None

    @property
    def headline(self) -> str:
        """The experiment's result in one sentence, such as "Too early to tell."."""
        if self.stage == "decided":
            return self._describe_verdict(self._findings[0])
        if self.stage == "pending" and not self.reports_are_current:
            return "The result cannot be read just now."
        return {
            "pending": "The result cannot be worked out." if self.failure else "The result is being worked out.",
            "broken": "Do not trust this experiment.",
            "rehearsal": "This is a rehearsal, and says nothing of what butfor earns.",
            "open": "Too early to tell." if self.terms.running else "It stopped with no answer.",
            "unwired": "Nobody is being measured." if self.terms.running else "Nobody was measured.",
        }[self.stage]

    @property
    def explanation(self) -> str:
        """The text that follows the headline: the other verdicts, or why there is none. It may be empty."""
        if self.result is None and not self.reports_are_current:
            return "It is in the database, which is not answering."
        if self.result is None:
            return self.failure or "That takes seconds, or about a minute for a million people."
        if self.stage == "broken":
            return "The groups are not of the sizes that they should be, so one is losing people, or some are made up."
        if cause := verdicts.explain_nobody_counts(self.result):
            return capital(cause)
        if self.stage == "rehearsal":
            return self._explain_rehearsal(self.result)

        sentences = [] if self._findings else [self._explain_no_verdict(self.result)]
        other_verdicts = self._findings[1:]
        for pair in self.pairs:
            if pair.arm == "baseline":
                other_verdicts += pair.main_verdicts
        sentences += [self._describe_verdict(comparison) for comparison in other_verdicts]
        return " ".join(sentences)

    def group_name(self, arm: str) -> str:
        """Return what a sentence calls this arm, such as "the old recommender", or in an A/A test "group A"."""
        if self.terms.aa:
            position = list(self.terms.shares).index(arm)
            return f"group {ascii_uppercase[position]}"
        return verdicts.arm_name_in(self.result, arm) if self.result else verdicts.arm_name(arm)

    @staticmethod
    def hangs_on_unknown_costs(comparison: Comparison) -> bool:
        """Return whether a comparison of profit lacks a verdict only because some costs are not known."""
        return comparison.reason == HANGS_ON_UNKNOWN_COSTS

    def by_segment(self, pair: PairComparisons) -> list[tuple[Segment, PairComparisons]]:
        """Return each segment of the result, together with its own comparisons of the same two arms as `pair`."""
        segments = self.result.segments if self.result else []
        rows = []
        for segment in segments:
            for segment_pair in group_into_pairs(segment.comparisons):
                if segment_pair.arm == pair.arm and segment_pair.against == pair.against:
                    rows.append((segment, segment_pair))
        return rows

    def cautions(self) -> Iterator[str]:
        """Yield the warnings to read before believing the figures, such as that an arm was stopped or butfor paused."""
        if self.failure and self.worked_out_at:
            yield f"This result is from {ago(self.worked_out_at)}. Working it out has failed since: {self.failure}"
        for stopped in self.terms.stopped_arms:
            finding = "differed, though all got the same lists," if self.terms.aa else "did worse,"
            yield (
                f"{capital(self.group_name(stopped.arm))} {finding} and was stopped on {minute(stopped.at)}. "
                "Its people have had the old recommender since, and its figures are those of that moment."
            )
        if self.terms.running and self.terms.stopped_arms and self.terms.traffic < 1:
            yield "People who take no part in the experiment keep the lists that they had, until you stop it."
        if self.terms.was_paused:
            yield "butfor was paused for part of the time, which makes any difference look smaller."
        if self.result is None:
            return
        if sales := verdicts.many_of_nobody(self.result):
            yield (
                f"{percent(sales.of_nobody / sales.total, 0)} of the sales belong to nobody who took part, and count "
                "for no group. Usually the shop has not told butfor which guest became which customer."
            )
        if missing_lists := verdicts.describe_missing_baseline(self.result):
            yield missing_lists
        if self.result.unconverted:
            yield f"There is no figure for revenue: {self.result.unconverted}."
        yield from costs.list_cost_warnings(self.result)
        if verdicts.has_one_off_ids(self.result):
            yield (
                "Hardly anyone seems to ask for a second list. If the shop gives each page a new id, one visitor is "
                "counted in several groups, and the difference looks far smaller than it is."
            )
        if verdicts.many_crossed(self.result):
            yield (
                f"{self.result.crossed:,} people also saw another group's lists. The figures allow for visits before a "
                "login, but lack what lists added before someone consented."
            )

    @cached_property
    def _findings(self) -> list[Comparison]:
        """The main verdicts on butfor's own arm and on its variants. Bad news of butfor's own arm comes first."""
        bad_news = []
        other_news = []
        for pair in self.pairs:
            if pair.arm == "baseline" or not pair.main_verdicts:
                continue
            if pair.arm == "model" and pair.main_verdicts[0].verdict == "worse":
                bad_news += pair.main_verdicts
            else:
                other_news += pair.main_verdicts
        return bad_news + other_news

    @property
    def _is_false_alarm(self) -> bool:
        """Whether this is a rehearsal, in which all arms are served alike, and yet has a verdict."""
        return self.terms.aa and any(pair.main_verdicts for pair in self.pairs)

    def _describe_verdict(self, comparison: Comparison) -> str:
        phrase = _VERDICT_PHRASES[comparison.metric][comparison.verdict]
        if self.result and self.result.costs:
            phrase = phrase.replace("money", "revenue")  # since profit is money too
        scope = costs.qualify_profit(self.result) if self.result and comparison.metric == "profit" else ""
        return f"{capital(self.group_name(comparison.arm))} {phrase} than {self.group_name(comparison.against)}{scope}."

    def _explain_rehearsal(self, result: ExperimentResult) -> str:
        expectation = "Every group gets the same lists, so no difference should show."
        if not any(map(verdicts.has_interval, result.comparisons)):
            return f"{expectation} It cannot be checked yet. {self._explain_no_verdict(result)}"
        if not self._is_false_alarm:
            return f"{expectation} None has."
        return (
            f"{expectation} One has shown all the same. That happens by chance now and then, and else means a fault in "
            "the wiring."
        )

    def _explain_no_verdict(self, result: ExperimentResult) -> str:
        followed = f"Each person's purchases are followed for {span(self.terms.horizon)}"
        if not verdicts.count_enrolled(result):
            if result.running:
                return "Nobody has taken part yet: people join when they first ask for a list."
            return f"{followed}, and nobody had been followed for that long."
        if result.first_result_at:
            return f"{followed}, so the first figures come on {minute(result.first_result_at)}."
        if not any(map(verdicts.has_interval, result.comparisons)):
            return "Too few people have bought anything to compare the groups."
        chance = "Any difference between butfor and the other groups could be chance"
        return f"{chance}, so far." if result.running else f"{chance}. That does not show that there is none."


def describe_variant(variant: Variant) -> str:
    """Return a phrase for the model that a variant is served by, and for its objective if it has its own."""
    model = f"model version {variant.model}" if variant.model else "the active model"
    return f"{model}, aiming for {OBJECTIVES[variant.objective]}" if variant.objective else model
