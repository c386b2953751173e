"""experiment start, stop, list and plan; and lift."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from butfor import wording
from butfor.times import format_duration, rfc3339
from butfor_cli.console import Json, duration, opened, print_json, report, say, table

if TYPE_CHECKING:
    from butfor.experiments.experiment import Experiment

app = typer.Typer()
experiment = typer.Typer(help="Measure what recommendations add, against a holdout.", no_args_is_help=True)
app.add_typer(experiment, name="experiment")

Holdout = Annotated[float, typer.Option(help="The share of users who are shown nothing.")]
Horizon = Annotated[
    int, typer.Option(parser=duration, metavar="DURATION", help="How long after enrolment a user's goal events count.")
]
WEEK: Any = "7d"


@experiment.command()
def start(
    name: str,
    holdout: Holdout = 0.1,
    baseline: Annotated[float, typer.Option(help="The share who get the old recommender's list.")] = 0,
    horizon: Horizon = WEEK,
    planned_users: Annotated[int, typer.Option(min=1, max=10**12, help="Where the intervals are tightest.")] = 100_000,
    aa: Annotated[bool, typer.Option("--aa", help="Split users as usual, but serve all alike.")] = False,
    as_json: Json = False,
) -> None:
    """Start an experiment. One runs at a time, and its shares are fixed."""
    from butfor.experiments import lifecycle

    with opened() as (settings, database), database.write() as connection:
        started = lifecycle.start(
            connection,
            name,
            holdout=holdout,
            baseline=baseline,
            horizon=horizon,
            planned_users=planned_users,
            goal_events=settings.goal_events,
            aa=aa,
        )
    report(as_json, _described(started), f"Started {name}: {_shares(started)}. See `butfor lift`.")


@experiment.command()
def stop(as_json: Json = False) -> None:
    """Stop the running experiment. Users whose horizon is still open are left out of its result."""
    from butfor.experiments import lifecycle

    with opened() as (settings, database), database.write() as connection:
        stopped = lifecycle.stop(connection)
    text = f"Stopped {stopped.name}. Everyone is in arm {settings.default_arm}."
    report(as_json, _described(stopped), text)


@experiment.command("list")
def list_(as_json: Json = False) -> None:
    """Every experiment."""
    from butfor.experiments.experiment import list_experiments

    with opened() as (_, database), database.read() as connection:
        found = list_experiments(connection)
    if as_json:
        print_json([_described(each) for each in found])
    elif found:
        table(["name", "arms", "horizon", "started", "stopped"], map(_listed, found))
    else:
        say("No experiment has been run.")


@experiment.command()
def plan(
    lift: Annotated[float, typer.Option(help="The relative lift in conversion to detect.")] = 0.1,
    holdout: Holdout = 0.1,
    horizon: Horizon = WEEK,
    conversion: Annotated[float | None, typer.Option(help="Per user in one horizon; from the log by default.")] = None,
    users_per_day: Annotated[float | None, typer.Option(min=1, help="New ones; from the log by default.")] = None,
    as_json: Json = False,
) -> None:
    """How many users and days a lift of this size needs, at this shop's own rates."""
    from butfor.experiments import lifecycle, planning

    lifecycle.check_shares(holdout, 0)
    with opened() as (settings, database), database.read() as connection:
        found = planning.plan(
            connection,
            settings,
            lift=lift,
            holdout=holdout,
            horizon=horizon,
            conversion=conversion,
            users_per_day=users_per_day,
        )
    days = "; pass --users-per-day for the days" if found.days is None else f" and about {found.days:,.0f} days"
    text = (
        f"At a conversion of {found.conversion:.2%}, finding a lift of {lift:+.1%} with {planning.POWER:.0%} power "
        f"and a {holdout:.0%} holdout takes {found.users:,} users{days}.\n"
        f"Start with --planned-users {found.users}."
    )
    report(as_json, asdict(found), text)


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
    say(result["summary"])
    if result["experiment"] is not None:
        _print_experiment(result)
    return say(f"\n{wording.exploring(result['exploration'])}")


def _print_experiment(result: Mapping[str, Any]) -> None:
    say(f"\n{result['experiment']}: each user's first {result['horizon']}, as of {result['as_of']}\n")
    totals = "users", "pending", "conversions", "orders", "revenue"
    table(["arm", *totals], ([arm, *(each[t] for t in totals)] for arm, each in result["arms"].items()))
    say()
    table(
        ["arms", "per user", "verdict", "absolute (95%)", "relative (95%)"],
        (
            [
                f"{c['arm']} − {c['against']}",
                c["metric"],
                c["verdict"],
                wording.interval(c["absolute"], c["metric"]),
                wording.interval(c["relative"], "relative"),
            ]
            for c in result["comparisons"]
        ),
    )
    say()
    for sentence in wording.footnotes(result):
        say(sentence)


def _listed(each: "Experiment") -> list[object]:
    times = (at and rfc3339(at)[:19] for at in (each.started_at, each.stopped_at))
    return [each.name, _shares(each), format_duration(each.horizon), *times]


def _shares(experiment: "Experiment") -> str:
    shares = ", ".join(f"{arm} {100 * share:g}%" for arm, share in experiment.shares.items())
    return f"{shares} (A/A)" if experiment.aa else shares


def _described(experiment: "Experiment") -> dict[str, Any]:
    return {
        "name": experiment.name,
        "running": experiment.stopped_at is None,
        "shares": experiment.shares,
        "aa": experiment.aa,
        "horizon": format_duration(experiment.horizon),
        "planned_users": experiment.planned_users,
        "started_at": rfc3339(experiment.started_at),
        "stopped_at": experiment.stopped_at and rfc3339(experiment.stopped_at),
        "was_paused": experiment.was_paused,
    }
