"""backtest."""

from typing import Annotated

import typer

from butfor.reports.backtest import BacktestReport
from butfor.times import DAY
from butfor_cli.terminal import Bar, Json, Seed, duration, instant, opened, print_json, say, table

app = typer.Typer()


@app.command()
def backtest(
    start: Annotated[
        int | None, typer.Option("--from", parser=instant, metavar="TIME", help="Test from then on.")
    ] = None,
    last: Annotated[
        int | None,
        typer.Option(parser=duration, metavar="DURATION", help="Test on this much of the log's end; 30d by default."),
    ] = None,
    k: Annotated[int, typer.Option("--k", min=1, max=100)] = 10,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train on the log before a cut, and compare butfor's lists with free rules' on what came after."""
    from butfor.reports.stored import BACKTEST
    from butfor_cli.keeping import keep_for_console
    from butfor_trainer.backtest import run
    from butfor_trainer.methods.task import Options

    if start is not None and last is not None:
        raise typer.BadParameter("give either --from or --last", param_hint="--from")
    with opened() as (settings, database):
        with database.read() as connection, Bar() as bar:
            found = run.backtest(connection, settings, start, last or 30 * DAY, k, Options(seed, progress=bar))
        keep_for_console(database, BACKTEST, found)
    print_json(found) if as_json else _tell(found)


def _tell(found: BacktestReport) -> None:
    say(f"Trained on {found.events_before:,} events before {found.cut}, and tested on {found.events_after:,} since.\n")
    rows = [
        [
            task * (who == "butfor"),
            who,
            f"{each.ndcg:.3f}",
            f"{each.low:.3f} to {each.high:.3f}",
            f"{each.hit_rate:.3f}",
            f"{each.mrr:.3f}",
            f"{each.coverage:.0%}",
            each.cases,
        ]
        for task, contenders in found.tasks.items()
        for who, each in contenders.items()
    ]
    table(["task", "lists by", f"NDCG@{found.k}", "95% interval", "hit rate", "MRR", "coverage", "cases"], rows)
    say()
    for task, lead in found.leads.items():
        say(f"{task}: butfor less {lead.over} is {lead.estimate:+.3f} ({lead.low:+.3f} to {lead.high:+.3f}).")
    say(f"\n{found.conclusion}")
