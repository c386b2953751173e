"""An experiment's result in plain words, for the terminal and the console alike."""

from itertools import groupby
from operator import attrgetter

from butfor.reports.costs import describe_cost_coverage, list_cost_warnings, qualify_profit
from butfor.reports.lift import Comparison, ExperimentResult, ExtraRevenue, GoalEvents, Metric, Segment
from butfor.reports.wording import METRIC_NAMES, format_amount, format_interval

# Goal events that belong to nobody get a warning once they are both this share of all, and this many.
MANY_OF_NOBODY = 0.2
FEWEST_OF_NOBODY = 10
MANY_CROSSED = 0.05  # the share of people who may meet a second arm before that gets a warning
# Guests' ids look new for each request once this many have asked, and less than this share of them was seen again.
FEWEST_IDS = 200
FEW_SEEN_AGAIN = 0.05
MANY_BEST_SELLERS = 0.05  # the share of the baseline's lists
NEARLY_ALL = 0.95

_ARM_NAMES = {"model": "butfor", "baseline": "the old recommender", "holdout": "showing nothing"}
_AA_NOTE = "This is an A/A test: every arm was served alike, so no difference should show."
_FALSE_ALARM = "One has shown all the same, by chance or through a fault in the wiring."
_PAIR_OF_ARMS = attrgetter("arm", "against")


def arm_name(arm: str) -> str:
    """Return what a sentence for people calls an arm, such as "the old recommender" for `baseline`."""
    return _ARM_NAMES.get(arm, f"variant {arm}")


def arm_name_in(result: ExperimentResult, arm: str) -> str:
    """Return what a sentence about this result calls an arm. With no old recommender, the baseline is best sellers."""
    if arm == "baseline" and result.best_seller_share >= NEARLY_ALL:
        return "a list of best sellers"
    return arm_name(arm)


def describe_missing_baseline(result: ExperimentResult) -> str | None:
    """Say how many of the baseline's lists were only best sellers, if that is enough to matter."""
    if result.best_seller_share < MANY_BEST_SELLERS:
        return None
    return (
        f"{result.best_seller_share:.0%} of the lists meant to be the old recommender's were best sellers, since the "
        "request had no `baseline`. To compare with your old recommender, send its list with every request."
    )


def segment_name(cell: Segment) -> str:
    """Return a table's heading for one value of a segment, such as "country: no" or "country: (the rest)"."""
    return f"{cell.segment}: {'(the rest)' if cell.value is None else cell.value}"


def format_minute(instant: str) -> str:
    """Shorten an RFC 3339 time to its date, hour and minute, such as "2026-01-31 09:05"."""
    return f"{instant[:10]} {instant[11:16]}"


def summarise_result(result: ExperimentResult) -> str:
    """State an experiment's verdict in a few plain sentences, or say why it has none or cannot be trusted.

    There is a sentence for each arm that butfor is clearly better or worse than. A variant gets one sentence, for the
    first arm that it clearly differs from.
    """
    if not result.sample_ratio_ok:
        return (
            "Do not trust this experiment: the arms' sizes do not fit their "
            "shares, so users are being lost from one of them, or made up."
        )
    verdicts = _verdict_sentences(result)
    if result.aa:
        sentences = [_AA_NOTE, _FALSE_ALARM if verdicts else _explain_no_verdict(result)]
    else:
        sentences = verdicts or [_explain_no_verdict(result)]
    if result.was_paused:
        sentences.append("butfor was paused for part of it, which shrinks any difference.")
    return " ".join(sentences)


def _verdict_sentences(result: ExperimentResult) -> list[str]:
    sentences = []
    arms_with_a_sentence = set()
    for (arm, against), comparisons in groupby(result.comparisons, _PAIR_OF_ARMS):
        decided = [comparison for comparison in comparisons if comparison.verdict != "inconclusive"]
        if not decided or arm == "baseline" or (arm != "model" and arm in arms_with_a_sentence):
            continue
        arms_with_a_sentence.add(arm)
        # The number of orders is mentioned only if nothing else is decided.
        mentioned = [comparison for comparison in decided if comparison.metric != "count"] or decided
        changes = " and ".join(_describe_change(result, comparison) for comparison in mentioned)
        sentences.append(f"Against {arm_name_in(result, against)}, {arm_name(arm)} {changes}.")
    return sentences


def _describe_change(result: ExperimentResult, comparison: Comparison) -> str:
    """Return a phrase such as "raises conversion by +5.0% (…)", in relative terms if those have bounds."""
    if comparison.relative and comparison.relative.low is not None:
        size = format_interval(comparison.relative, "relative")
    else:
        size = format_interval(comparison.absolute, comparison.metric)
    verb = "raises" if comparison.verdict == "better" else "lowers"
    scope = qualify_profit(result) if comparison.metric == "profit" else ""
    return f"{verb} {METRIC_NAMES[comparison.metric]} by {size}{scope}"


def _explain_no_verdict(result: ExperimentResult) -> str:
    if result.first_result_at:
        due = format_minute(result.first_result_at)
        return f"No verdict yet: the first result comes on {due} UTC, when a horizon closes."
    if result.period is None and (cause := explain_nobody_counts(result)):
        return f"No verdict: {cause}"
    if result.running and result.period is None:
        return f"No verdict yet: nobody has enrolled. The first result comes {result.horizon} after the first request."
    opening = "No verdict yet" if result.running else "No verdict"
    first = next(filter(has_interval, result.comparisons), None)
    if first is None:
        return f"{opening}: {(result.comparisons[0].reason or '').removeprefix('too early: ')}."
    arms = f"{arm_name(first.arm)} against {arm_name_in(result, first.against)}"
    change = format_interval(first.absolute, first.metric)
    return f"{opening}: for {arms}, {METRIC_NAMES[first.metric]} changes by {change}."


def has_interval(comparison: Comparison) -> bool:
    """Return whether a comparison's difference has bounds yet."""
    return comparison.absolute is not None and comparison.absolute.low is not None


def explain_nobody_counts(result: ExperimentResult) -> str | None:
    """Say what the shop must change if lists were served and yet nobody counts, or else return None."""
    if result.enrolled:
        return None
    if result.unreached:
        return (
            f"{result.unreached:,} people have enrolled, but none has reached a list. The shop's pages must send the "
            "event `reached` with the list's placement, as `<butfor-list>` does."
        )
    if result.unmeasured_lists:
        return (
            f"all {result.unmeasured_lists:,} lists went to ephemeral guests, whose ids do not last and who cannot be "
            "followed to a sale. The shop's pages must call `consent()` once a visitor has agreed."
        )
    return None


def list_warnings(result: ExperimentResult) -> list[str]:
    """Return the warnings that a reader must know of before believing the result.

    They are about stopped arms, currencies, costs, ids that do not hold people together, and wrong clocks.
    """
    finding = "differed, though served alike, and was" if result.aa else "was found worse and"
    messages = [
        f"Arm {stopped.arm} {finding} stopped on {format_minute(stopped.at)} UTC. "
        "Its people have been served the baseline since, and its figures are those of that moment."
        for stopped in result.stopped_arms
    ]
    if counts := many_of_nobody(result):
        messages.append(
            f"{counts.of_nobody:,} of {counts.total:,} goal events ({counts.of_nobody / counts.total:.0%}) belong to "
            "nobody who is enrolled, and count for no arm. That is how a missing link looks: if guests log in before "
            "they buy, send anonymous_id beside user_id, or run `butfor import links`."
        )
    if missing_lists := describe_missing_baseline(result):
        messages.append(missing_lists)
    if result.unconverted:
        messages.append(f"There is no figure for revenue: {result.unconverted}.")
    messages += list_cost_warnings(result)
    if has_one_off_ids(result):
        messages.append(
            "Hardly any guest has asked for a list twice, which is how a new id for every request looks. One visitor "
            "is then several people in different arms, and the lift is far too small. Keep a guest's anonymous_id in "
            'a cookie, or else send "ephemeral": true.'
        )
    if many_crossed(result):
        messages.append(_describe_crossed(result))
    if not result.browsing_ok:
        messages.append(
            "What people did before they counted differs between the arms, so it is not used to narrow the intervals. "
            "Check that events have the right times, and that `reached` is sent before a list can be seen."
        )
    return messages


def many_of_nobody(result: ExperimentResult) -> GoalEvents | None:
    """Return the counts of goal events if suspiciously many belong to nobody enrolled, and otherwise None.

    So many suggest that guests' anonymous ids are not being linked to the user ids under which they buy.
    """
    counts = result.goal_event_counts
    if counts and counts.of_nobody >= max(FEWEST_OF_NOBODY, MANY_OF_NOBODY * counts.total):
        return counts
    return None


def has_one_off_ids(result: ExperimentResult) -> bool:
    """Return whether so few ids were seen twice that the shop's server seems to make a new one for every request."""
    ids = result.id_use
    return ids is not None and ids.asked >= FEWEST_IDS and ids.seen_again < FEW_SEEN_AGAIN * ids.asked


def many_crossed(result: ExperimentResult) -> bool:
    """Return whether so many of the experiment's people met two arms that a reader must be told."""
    return result.crossed > MANY_CROSSED * _count_with_left_out(result)


def count_enrolled(result: ExperimentResult) -> int:
    """Return the number of people in all of the experiment's arms, including those whose sales may still come."""
    return max(sum(arm.users + arm.pending for arm in result.arms.values()), result.crossed)


def _count_with_left_out(result: ExperimentResult) -> int:
    return result.enrolled or count_enrolled(result)  # a result that release 0.8.0 stored for good has no `enrolled`


def _describe_crossed(result: ExperimentResult) -> str:
    return (
        f"{result.crossed:,} of {_count_with_left_out(result):,} people met another arm, and count in their first. The "
        "lift allows for visits on a fresh cookie. It lacks what lists added before consent, or in an outage."
    )


def describe_scope(result: ExperimentResult) -> str:
    """Say which people, period, placements and share of the traffic an experiment's figures are about."""
    text = f"Each person's first {result.horizon}"
    if result.trigger == "reached":
        text += " after reaching a list"
    if period := result.period:
        first = format_minute(period.first_enrolled_at)
        last = format_minute(period.last_enrolled_at)
        text += (
            f", for those who began to count from {first} to {last}: sales up to {format_minute(period.closed_at)} UTC"
        )
    elif result.started_at:
        text += f", from {format_minute(result.started_at)} UTC"
    if result.placements:
        text += f". Placements: {', '.join(result.placements)}"
    if result.ramps:
        text += ". Traffic: " + ", ".join(f"{100 * ramp.traffic:g}% from {ramp.at[:10]}" for ramp in result.ramps)
    return f"{text}."


def describe_extra_money(result: ExperimentResult, comparison: Comparison, total: ExtraRevenue) -> str:
    """Say how much extra revenue or profit one arm caused, and against the holdout what attribution would claim."""
    arm = result.arms[comparison.arm]
    currency = f" {result.currency}" if result.currency else ""
    users = total.users or arm.users  # a result that release 0.1.0 stored for good has no `users` here
    caused = (
        f"Extra {comparison.metric} from {arm_name(comparison.arm)} against "
        f"{arm_name_in(result, comparison.against)}, over the "
        f"first {total.horizon} of its {users:,} users: {format_interval(total, 'total')}{currency}"
    )
    if comparison.metric == "profit":
        return f"{caused}{qualify_profit(result)}."
    if arm.attributed_revenue is None or comparison.against != "holdout":
        return f"{caused}."
    return (
        f"{caused}. That is what would not have happened otherwise; other tools would claim "
        f"{arm.attributed_revenue:,.0f}{currency}, which sold after a click on a recommendation."
    )


def tabulate_steps(total: ExtraRevenue, metric: Metric) -> list[list[str]]:
    """Return the rows of a table that leads from the arms' raw revenue or profit to the extra amount, as text.

    Each row has a title, the amount per user in each of the two arms, their difference, and that difference times the
    number of users in the first arm.
    """
    titles = {
        "totals": f"{metric} ÷ users",
        "capped": f"each user capped at {total.cap or 0:,.2f}",
        "adjusted": "adjusted for earlier behaviour",
        "crossed": "had nobody met another arm",
    }
    return [
        [
            titles[step.step],
            "" if step.arm is None else f"{step.arm:,.3f}",
            "" if step.against is None else f"{step.against:,.3f}",
            f"{step.difference:+,.3f}",
            format_amount(step.total, "total"),
        ]
        for step in total.steps
    ]


def list_footnotes(result: ExperimentResult) -> list[str]:
    """Return the notes that are printed below an experiment's result.

    They say who is not measured, how many people met two arms, how comparisons share the risk of a false verdict, why
    any figure is missing, and what the lift is if people whose sales may still come are counted too.
    """
    notes = []
    if result.unreached:
        notes.append(f"{result.unreached:,} people enrolled but have not reached a list, and do not count.")
    if result.unmeasured_lists:
        notes.append(f"{result.unmeasured_lists:,} lists went to ephemeral guests, who are not measured.")
    if result.crossed and not many_crossed(result):  # many get a warning instead
        notes.append(_describe_crossed(result))
    if coverage := describe_cost_coverage(result):
        notes.append(coverage)
    if result.variants or result.segments:
        notes.append("All pairs of arms and all segments share the 5% risk of a false verdict on each metric.")
    reasons = dict.fromkeys(comparison.reason for comparison in result.comparisons if comparison.reason)
    in_warnings = result.unconverted, result.costs and result.costs.unconverted
    notes += [f"Where a figure is missing: {reason}." for reason in reasons if reason not in in_warnings]
    for (arm, against), lifts in groupby(result.provisional, _PAIR_OF_ARMS):
        figures = ", ".join(
            f"{METRIC_NAMES[lift.metric]} {format_amount(lift.absolute, lift.metric)}"
            for lift in lifts
            if lift.metric != "count"
        )
        notes.append(f"Provisional, with pending users and no verdict, {arm} against {against}: {figures}.")
    return notes
