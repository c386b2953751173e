"""What the demo finds, held against the shop's truth, and how it is told."""

from butfor.reports import wording
from butfor.reports.lift import Comparison, Metric
from butfor.reports.report import Report
from butfor.settings import Objective
from butfor_cli.terminal import say, table


class Sales(Report):
    """Per thousand lists: purchases of items that were shown, and those that the showing caused."""

    attributed: float
    caused: float


class CheckedLift(Comparison):
    """A measured lift, beside the true one."""

    true: float


class DemoReport(Report):
    """The shape of `butfor demo --json`."""

    click_rates: dict[str, float]  # the true ones, by who made the lists
    objectives: dict[Objective, Sales]
    experiment: dict[Metric, CheckedLift]


def tell(figures: DemoReport) -> None:
    """As three tables."""
    rates = figures.click_rates
    names = {"popular": "popular (best list for everyone)", "old": "old recommender", "best_possible": "best possible"}
    say()
    table(
        ["list", "true click rate", "against old"],
        ([names.get(n, n), f"{r:.2%}", f"{r / rates['old']:.2f}×"] for n, r in rates.items()),
    )
    say()
    table(
        ["objective", "sales attributed", "sales caused (per 1,000 lists)"],
        ([name, round(each.attributed), round(each.caused)] for name, each in figures.objectives.items()),
    )
    say()
    table(
        ["lift per user", "true", "measured (95%)", "verdict"],
        (
            [m, wording.amount(c.true, m), wording.interval(c.absolute, m), c.verdict]
            for m, c in figures.experiment.items()
        ),
    )
