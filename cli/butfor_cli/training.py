"""train."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from butfor_cli.console import Bar, Json, Seed, duration, figure, opened, print_json, say, warn

if TYPE_CHECKING:
    from butfor_trainer.pipeline import Trained

app = typer.Typer()

Method = Literal["auto", "cause-prod-c", "cause-prod-t", "cause-avg", "cause-user", "cause-full"]
Validation = Annotated[Path | None, typer.Option(help="Impressions that guide choices and are never fitted.")]
Tie = Annotated[Literal["l1", "l2"], typer.Option(help="The norm that ties CausE's two tables.")]
Optimiser = Annotated[Literal["adam", "sgd"], typer.Option(help="sgd is the paper's, with momentum.")]


@app.command()
def train(
    method: Method = "auto",
    seed: Seed = 0,
    validation: Validation = None,
    no_promote: Annotated[bool, typer.Option("--no-promote", help="Register it only.")] = False,
    every: Annotated[
        int | None,
        typer.Option(
            parser=duration, metavar="DURATION", help="Keep running, and train this often if there is new data."
        ),
    ] = None,
    tie: Tie = "l1",
    optimiser: Optimiser = "adam",
    as_json: Json = False,
) -> None:
    """Fit a model, register it, and promote it if it is the first or passes the gate."""
    from butfor.files import columns
    from butfor.files.reader import Reader
    from butfor_trainer import pipeline
    from butfor_trainer.methods.task import Options

    rows = Reader(validation, columns.IMPRESSIONS).whole() if validation else None
    promotion: pipeline.Promotion = "never" if no_promote else "scheduled" if every else "by a person"
    with opened() as (settings, database):
        if every:
            from butfor_trainer import schedule

            run = pipeline.Run(method, Options(seed, tie, optimiser), rows, promotion)
            for outcome in schedule.rounds(database, settings, run, every):
                warn(outcome) if isinstance(outcome, str) else _report(outcome, as_json)
            return
        with Bar() as bar:
            run = pipeline.Run(method, Options(seed, tie, optimiser, bar), rows, promotion)
            trained = pipeline.train(database, settings, run)
    if trained:
        _report(trained, as_json)


def _report(trained: "Trained", as_json: bool) -> None:
    manifest = trained.manifest
    for note in manifest.notes:
        warn(note)
    if as_json:
        print_json(trained.summary())
        return
    counts = manifest.counts
    say(
        f"Version {trained.version} ({manifest.method}) learned from {counts['control']:,} control "
        f"and {counts['uniform']:,} uniform impressions, and {counts['liked_in_events']:,} items "
        "liked in events."
    )
    if counts["held_out"]:
        figures = ", ".join(f"{name} {figure(value)}" for name, value in manifest.metrics.items())
        say(f"On {counts['held_out']:,} held-out rows: {figures}.")
    say(f"{'Promoted' if trained.promoted else 'Not promoted'}: {trained.reason}.")
