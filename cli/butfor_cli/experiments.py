"""experiment start, stop, list and plan; and lift."""

from typing import Annotated, Any

import typer

from butfor.reports import wording
from butfor.reports.experiments import ExperimentTerms
from butfor.reports.lift import ExperimentResult
from butfor_cli.terminal import Json, duration, opened, print_json, report, say, table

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
    report(as_json, started.terms(), f"Started {name}: {_shares(started.terms())}. See `butfor lift`.")


@experiment.command()
def stop(as_json: Json = False) -> None:
    """Stop the running experiment. Users whose horizon is still open are left out of its result."""
    from butfor.experiments import lifecycle

    with opened() as (settings, database), database.write() as connection:
        stopped = lifecycle.stop(connection)
    text = f"Stopped {stopped.name}. Everyone is in arm {settings.default_arm}."
    report(as_json, stopped.terms(), text)


@experiment.command("list")
def list_(as_json: Json = False) -> None:
    """Every experiment."""
    from butfor.experiments.experiment import list_experiments

    with opened() as (_, database), database.read() as connection:
        found = [each.terms() for each in list_experiments(connection)]
    if as_json:
        print_json(found)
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
    report(as_json, found, text)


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
    if result.experiment is not None:
        _print_experiment(result)
    return say(f"\n{wording.exploring(result.exploration)}")


def _print_experiment(result: ExperimentResult) -> None:
    say(f"\n{result.experiment}: each user's first {result.horizon}, as of {result.as_of}\n")
    totals = "users", "pending", "conversions", "orders", "revenue"
    table(["arm", *totals], ([arm, *(getattr(each, t) for t in totals)] for arm, each in result.arms.items()))
    say()
    table(
        ["arms", "per user", "verdict", "absolute (95%)", "relative (95%)"],
        (
            [
                f"{c.arm} − {c.against}",
                c.metric,
                c.verdict,
                wording.interval(c.absolute, c.metric),
                wording.interval(c.relative, "relative"),
            ]
            for c in result.comparisons
        ),
    )
    say()
    for sentence in wording.footnotes(result):
        say(sentence)


def _listed(terms: ExperimentTerms) -> list[object]:
    times = (at and at[:19] for at in (terms.started_at, terms.stopped_at))
    return [terms.name, _shares(terms), terms.horizon, *times]


def _shares(terms: ExperimentTerms) -> str:
    shares = ", ".join(f"{arm} {100 * share:g}%" for arm, share in terms.shares.items())
    return f"{shares} (A/A)" if terms.aa else shares
