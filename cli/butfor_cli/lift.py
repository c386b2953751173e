"""lift."""

from collections.abc import Sequence
from typing import Annotated

import typer

from butfor.reports import verdicts, wording
from butfor.reports.lift import Comparison, ExperimentResult
from butfor_cli.terminal import Json, opened, print_json, say, table

app = typer.Typer()

_COMPARED = "arms", "per user", "verdict", "absolute (95%)", "relative (95%)"


@app.command()
def lift(
    name: Annotated[str | None, typer.Argument(help="The latest experiment by default.")] = None, as_json: Json = False
) -> None:
    """What recommendations add, with intervals that hold however often you look."""
    from butfor.experiments.report import read_lift

    with opened() as (settings, database), database.read() as connection:
        result = read_lift(connection, settings, name)
    if as_json:
        return print_json(result)
    say(result.summary)
    for warning in result.warnings:
        say(f"\nWarning: {warning}")
    if result.experiment is not None:
        _print_arms(result)
        _print_money(result)
        _print_segments(result)
        if notes := verdicts.footnotes(result):
            say("\n".join(["", *notes]))
    return say(f"\n{wording.exploring(result.exploration)}")


def _print_arms(result: ExperimentResult) -> None:
    say(f"\n{result.experiment}, as of {verdicts.moment(result.as_of)} UTC. {verdicts.scope(result)}\n")
    totals = "users", "pending", "crossed", "conversions", "orders", "revenue", "attributed_revenue"
    table(["arm", *totals], ([arm, *(getattr(each, t) for t in totals)] for arm, each in result.arms.items()))
    if any(each.absolute for each in result.comparisons):
        say()
        table(_COMPARED, map(_compared, result.comparisons))


def _print_money(result: ExperimentResult) -> None:
    for each in result.comparisons:
        if total := each.extra_revenue:
            say(f"\n{verdicts.money(result, each, total)}")
            if total.steps:
                header = "  per user", each.arm, each.against, "difference", f"× {total.users:,} users"
                table(header, ([f"  {title}", *figures] for title, *figures in verdicts.steps(total)))


def _print_segments(result: ExperimentResult) -> None:
    rows = [
        [verdicts.segment_name(cell), *_compared(each)]
        for cell in result.segments
        for each in cell.comparisons
        if each.absolute and each.metric != "count"
    ]
    if rows:
        say()
        table(["segment", *_COMPARED], rows)


def _compared(each: Comparison) -> Sequence[str]:
    intervals = wording.interval(each.absolute, each.metric), wording.interval(each.relative, "relative")
    return f"{each.arm} − {each.against}", each.metric, each.verdict, *intervals
