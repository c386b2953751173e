"""Results in plain words, for the terminal and the dashboard alike."""

from butfor.reports.drift import DriftReport, Extremes, ShiftTest
from butfor.reports.exploration import ExplorationReport
from butfor.reports.lift import Comparison, ExperimentResult, ExtraRevenue, Look
from butfor.statistics.lift import Interval

ARMS = {"model": "butfor", "baseline": "the old recommender", "holdout": "showing nothing"}
METRIC_NAMES = {"conversion": "conversion", "count": "orders per user", "revenue": "revenue per user"}
FORMS = {"count": "+,.3f", "revenue": "+,.2f", "relative": "+.1%", "total": "+,.0f"}
_AA = "This is an A/A test: every arm was served alike, so no difference should show."


def amount(value: float, unit: str) -> str:
    """A signed figure, in the form of its metric, or of `relative` or `total`."""
    return f"{100 * value:+.2f} pt" if unit == "conversion" else format(value, FORMS[unit])


def interval(figures: Interval | ExtraRevenue | Look | None, unit: str) -> str:
    """An estimate, with its bounds if it has any."""
    if figures is None:
        return "–"
    estimate = amount(figures.estimate, unit)
    if figures.low is None or figures.high is None:
        return estimate
    return f"{estimate} ({amount(figures.low, unit)} to {amount(figures.high, unit)})"


def summary(result: ExperimentResult) -> str:
    """An experiment's verdict, in a sentence or two."""
    if not result.sample_ratio_ok:
        return (
            "Do not trust this experiment: the arms' sizes do not fit their "
            "shares, so users are being lost from one of them."
        )
    sentences = []
    for against in ARMS:
        ours = (c for c in result.comparisons if (c.arm, c.against) == ("model", against))
        if changes := [_change(c) for c in ours if c.verdict != "inconclusive"]:
            told = dict.fromkeys([changes[0], changes[-1]])  # orders mostly repeat the other two
            sentences.append(f"Against {ARMS[against]}, butfor {' and '.join(told)}.")
    sentences = sentences or [_no_verdict(result)]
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
    first = result.comparisons[0]
    opening = "No verdict yet" if result.running else "No verdict"
    if first.absolute is None or first.absolute.low is None:
        return f"{opening}: {(first.reason or '').removeprefix('too early: ')}."
    change = interval(first.absolute, "conversion")
    return f"{opening}: against {ARMS[first.against]}, the change in conversion is {change}."


def footnotes(result: ExperimentResult) -> list[str]:
    """Total extra revenue, why any figure is missing, and the provisional ones."""
    notes = [
        f"Extra revenue from {ARMS[c.arm]} against {ARMS[c.against]}, over the first {total.horizon} "
        f"of its {result.arms[c.arm].users:,} users: {interval(total, 'total')}. "
        "The largest spenders are capped, so it may be less than the arms' totals imply."
        for c in result.comparisons
        if (total := c.extra_revenue)
    ]
    reasons = dict.fromkeys(c.reason for c in result.comparisons if c.reason)
    notes += [f"Where a figure is missing: {reason}." for reason in reasons]
    return notes + [
        f"Provisional, with pending users and no verdict: {METRIC_NAMES[p.metric]} "
        f"{amount(p.absolute, p.metric)}, {p.arm} against {p.against}."
        for p in result.provisional
        if p.metric != "count"
    ]


def exploring(report: ExplorationReport) -> str:
    """How ranked items did against explored ones, and what exploring cost."""
    if not (report.ranked and report.explored and report.cost):
        return f"Ranked against explored: {report.reason}."
    ranked, explored = report.ranked.reward_rate, report.explored.reward_rate
    rewards, share = report.cost.rewards, report.cost.share_of_rewards
    text = (
        f"Ranked items were rewarded {ranked:.2%} of the time, and explored ones {explored:.2%}: "
        f"{interval(report.difference, 'conversion')}."
    )
    if share is not None and share > 0:
        text += f" Exploring cost about {rewards:,.0f} rewards, {share:.1%} of all."
    return text


def shifts(report: DriftReport) -> list[tuple[str, str]]:
    """A title and a finding for each test in a drift report."""
    kinds = (
        (report.exposure, "Exposure bias among {}: control against uniform", "Uniform impressions"),
        (report.drift, "Drift among {}: the training window against since", "Recent ones"),
    )
    return [
        (title.format(side.replace("_", " ")), shift(found) + _ends(found, side, second))
        for tests, title, second in kinds
        for side, found in tests.items()
    ]


def shift(found: ShiftTest) -> str:
    """One test's finding."""
    if found.drifted is None:
        return f"Not tested, with {found.reason}."
    if not found.drifted:
        return f"No difference found (p = {found.p_value:.2f})."
    return f"They differ, by {found.size:.2f} standard deviations (p = {found.p_value:.3f})."


def _ends(found: ShiftTest, side: str, second: str) -> str:
    if not (found.drifted and found.more and found.less):
        return ""

    def named(end: Extremes) -> str:
        of_users = [f"users with {each}" for each in end.user_attributes]
        traits = ", ".join(end.attributes + of_users)
        return f"{traits + '; ' if traits else ''}items such as {', '.join(end.items)}"

    leaning = "lean to" if side == "items" else "have more taste for"
    return f" {second} {leaning} {named(found.more)}, and away from {named(found.less)}."
