"""The demo's results, each held against the simulated shop's truth, and their printing."""

from butfor.reports import wording
from butfor.reports.lift import Comparison, Metric
from butfor.reports.report import Report
from butfor.settings import Objective
from butfor_cli.terminal import print_table, say


class Sales(Report):
    """The purchases of shown items per thousand lists, and those of them that the showing caused."""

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


def print_tables(figures: DemoReport) -> None:
    """Print the demo's results as three tables: click rates, sales by objective, and the experiment's lift."""
    rates = figures.click_rates
    titles = {"popular": "popular (best list for everyone)", "old": "old recommender", "best_possible": "best possible"}
    click_rows = [
        [titles.get(name, name), f"{rate:.2%}", f"{rate / rates['old']:.2f}×"] for name, rate in rates.items()
    ]
    say()
    print_table(["list", "true click rate", "against old"], click_rows)

    sales_rows = [[name, round(sales.attributed), round(sales.caused)] for name, sales in figures.objectives.items()]
    say()
    print_table(["objective", "sales attributed", "sales caused (per 1,000 lists)"], sales_rows)

    lift_rows = [
        [metric, wording.format_amount(lift.true, metric), wording.format_interval(lift.absolute, metric), lift.verdict]
        for metric, lift in figures.experiment.items()
    ]
    say()
    print_table(["lift per user", "true", "measured (95%)", "verdict"], lift_rows)
