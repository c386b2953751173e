"""An experiment's result in plain words, for the terminal and the console alike."""

from itertools import groupby
from operator import attrgetter

from butfor.reports.lift import Comparison, ExperimentResult, ExtraRevenue, GoalEvents, Segment
from butfor.reports.wording import METRIC_NAMES, amount, interval

MANY_OF_NOBODY = 0.2  # of the goal events
FEWEST_OF_NOBODY = 10
MANY_CROSSED = 0.05  # of the people

_ARMS = {"model": "butfor", "baseline": "the old recommender", "holdout": "showing nothing"}
_AA = "This is an A/A test: every arm was served alike, so no difference should show."


def arm_name(arm: str) -> str:
    """As a sentence calls it."""
    return _ARMS.get(arm, f"variant {arm}")


def segment_name(cell: Segment) -> str:
    """As a table calls it."""
    return f"{cell.segment}: {'(the rest)' if cell.value is None else cell.value}"


def moment(instant: str) -> str:
    """An RFC 3339 time, to the minute."""
    return f"{instant[:10]} {instant[11:16]}"


def summary(result: ExperimentResult) -> str:
    """The verdict: a sentence for each of butfor's pairs that has one, and for each variant's first."""
    if not result.sample_ratio_ok:
        return (
            "Do not trust this experiment: the arms' sizes do not fit their "
            "shares, so users are being lost from one of them."
        )
    told: dict[object, str] = {}
    for (arm, against), theirs in groupby(result.comparisons, attrgetter("arm", "against")):
        decided = [each for each in theirs if each.verdict != "inconclusive"]
        if decided and arm != "baseline":
            changes = map(_change, [each for each in decided if each.metric != "count"] or decided)
            sentence = f"Against {arm_name(against)}, {arm_name(arm)} {' and '.join(changes)}."
            told.setdefault((arm, against) if arm == "model" else arm, sentence)
    sentences = list(told.values()) or [_no_verdict(result)]
    if result.aa:
        sentences.insert(0, _AA)
    if result.was_paused:
        sentences.append("butfor was paused for part of it, which shrinks any difference.")
    return " ".join(sentences)


def _change(comparison: Comparison) -> str:
    metric, relative = comparison.metric, comparison.relative
    bounded = relative and relative.low is not None
    size = interval(relative, "relative") if bounded else interval(comparison.absolute, metric)
    verb = "raises" if comparison.verdict == "better" else "lowers"
    return f"{verb} {METRIC_NAMES[metric]} by {size}"


def _no_verdict(result: ExperimentResult) -> str:
    if result.first_result_at:
        return f"No verdict yet: the first result comes on {moment(result.first_result_at)} UTC, when a horizon closes."
    if result.running and result.period is None:
        return f"No verdict yet: nobody has enrolled. The first result comes {result.horizon} after the first request."
    first = result.comparisons[0]
    opening = "No verdict yet" if result.running else "No verdict"
    if first.absolute is None or first.absolute.low is None:
        return f"{opening}: {(first.reason or '').removeprefix('too early: ')}."
    change = interval(first.absolute, "conversion")
    return f"{opening}: for {arm_name(first.arm)} against {arm_name(first.against)}, conversion changes by {change}."


def warnings(result: ExperimentResult) -> list[str]:
    """What must be known before the figures are believed."""
    found = [
        f"Arm {each.arm} was found worse and stopped on {moment(each.at)} UTC. Its people have been served the "
        "baseline since, and its figures are those of that moment."
        for each in result.stopped_arms
    ]
    if counts := many_of_nobody(result):
        found.append(
            f"{counts.of_nobody:,} of {counts.total:,} goal events ({counts.of_nobody / counts.total:.0%}) belong to "
            "nobody who is enrolled, and count for no arm. That is how a missing link looks: if guests log in before "
            "they buy, send anonymous_id beside user_id, or run `butfor import links`."
        )
    if many_crossed(result):
        found.append(f"{_crossed(result)} With so many, the true lift may lie beyond its interval, further from zero.")
    return found


def many_of_nobody(result: ExperimentResult) -> GoalEvents | None:
    """Its goal events, if so many are nobody's that a link must be missing."""
    counts = result.goal_event_counts
    return counts if counts and counts.of_nobody >= max(FEWEST_OF_NOBODY, MANY_OF_NOBODY * counts.total) else None


def many_crossed(result: ExperimentResult) -> bool:
    """Whether so many met two arms that the lift is understated."""
    return result.crossed > MANY_CROSSED * enrolled(result)


def enrolled(result: ExperimentResult) -> int:
    """Its people, pending ones too."""
    return max(sum(arm.users + arm.pending for arm in result.arms.values()), result.crossed)


def _crossed(result: ExperimentResult) -> str:
    return (
        f"{result.crossed:,} of {enrolled(result):,} people met another arm before their ids were linked. "
        "They count in their first, which pulls any lift towards zero."
    )


def scope(result: ExperimentResult) -> str:
    """Whom and what period the figures are about."""
    text = f"Each person's first {result.horizon}"
    if period := result.period:
        first, last, closed = map(moment, (period.first_enrolled_at, period.last_enrolled_at, period.closed_at))
        text += f", for those who enrolled from {first} to {last}: sales up to {closed} UTC"
    elif result.started_at:
        text += f", from {moment(result.started_at)} UTC"
    if result.placements:
        text += f". Placements: {', '.join(result.placements)}"
    if result.ramps:
        text += ". Traffic: " + ", ".join(f"{100 * each.traffic:g}% from {each.at[:10]}" for each in result.ramps)
    return f"{text}."


def money(result: ExperimentResult, comparison: Comparison, total: ExtraRevenue) -> str:
    """What one arm is credited with, and what it caused."""
    arm, unit = result.arms[comparison.arm], f" {result.currency}" if result.currency else ""
    caused = (
        f"Extra revenue from {arm_name(comparison.arm)} against {arm_name(comparison.against)}, over the first "
        f"{total.horizon} of its {total.users or arm.users:,} users: {interval(total, 'total')}{unit}."
    )
    if arm.attributed_revenue is None or comparison.against != "holdout":
        return caused
    return (
        f"{caused} That is what would not have happened otherwise; other tools would claim "
        f"{arm.attributed_revenue:,.0f}{unit}, which sold after a click on a recommendation."
    )


def steps(total: ExtraRevenue) -> list[list[str]]:
    """Rows that lead from the arms' totals to the extra revenue: per user in each arm, the difference, and in all."""
    titles = {
        "totals": "revenue ÷ users",
        "capped": f"each user capped at {total.cap or 0:,.2f}",
        "adjusted": "adjusted for earlier spending",
    }
    return [
        [
            titles[each.step],
            f"{each.arm:,.3f}",
            f"{each.against:,.3f}",
            f"{each.difference:+,.3f}",
            amount(each.total, "total"),
        ]
        for each in total.steps
    ]


def footnotes(result: ExperimentResult) -> list[str]:
    """Who crossed, how the risk is shared, why any figure is missing, and the provisional ones."""
    notes = [_crossed(result)] if result.crossed and not many_crossed(result) else []
    if result.variants or result.segments:
        notes.append("All pairs of arms and all segments share the 5% risk of a false verdict on each metric.")
    reasons = dict.fromkeys(c.reason for c in result.comparisons if c.reason)
    notes += [f"Where a figure is missing: {reason}." for reason in reasons]
    for (arm, against), theirs in groupby(result.provisional, attrgetter("arm", "against")):
        figures = (f"{METRIC_NAMES[p.metric]} {amount(p.absolute, p.metric)}" for p in theirs if p.metric != "count")
        notes.append(f"Provisional, with pending users and no verdict, {arm} against {against}: {', '.join(figures)}.")
    return notes
