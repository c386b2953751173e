"""Results in plain words, for the terminal and the console alike."""

from butfor.reports.drift import DriftReport, Extremes, ShiftTest
from butfor.reports.exploration import ExplorationReport
from butfor.reports.lift import ExtraRevenue, Look
from butfor.statistics.lift import Interval

METRIC_NAMES = {"conversion": "conversion", "count": "orders per user", "revenue": "revenue per user"}
FORMS = {"count": "+,.3f", "revenue": "+,.2f", "relative": "+.1%", "total": "+,.0f"}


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
