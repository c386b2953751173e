"""The commands on experiments: `experiment start`, `ramp`, `stop`, `list` and `plan`."""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from butfor.reports.experiments import ExperimentTerms, PlannedMetric, Trigger, VisitorRates
from butfor.times import now
from butfor_cli.terminal import Json, duration, open_database, print_json, print_result, print_table, say, warn

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from butfor.experiments.design import ExperimentDesign
    from butfor.reports.lift import TimedLift

app = typer.Typer()
experiment = typer.Typer(help="Measure what recommendations add, against a holdout.", no_args_is_help=True)
app.add_typer(experiment, name="experiment")

Holdout = Annotated[float, typer.Option(help="The share of users who are shown nothing.")]
Baseline = Annotated[float, typer.Option(help="The share who get the old recommender's list.")]
Variants = Annotated[
    list[str] | None,
    typer.Option(metavar="SPEC", help="One more arm: next:0.2:model=7 or clicks:0.3:objective=outcome."),
]
Segments = Annotated[
    list[str] | None, typer.Option(metavar="ATTRIBUTE", help="Also give the lift by this attribute or context key.")
]
Traffic = Annotated[float, typer.Option(help="The share of people who enrol; the rest get the default arm.")]
Horizon = Annotated[
    int, typer.Option(parser=duration, metavar="DURATION", help="How long after enrolment a user's goal events count.")
]
Placements = Annotated[list[str] | None, typer.Option(help="Only requests here enrol and differ.")]
TriggerOption = Annotated[
    Trigger, typer.Option(help="A person counts from their first request, or only once they have reached a list.")
]
WEEK: Any = "7d"


@experiment.command()
def start(
    name: str,
    holdout: Holdout = 0.1,
    baseline: Baseline = 0,
    variant: Variants = None,
    placement: Placements = None,
    trigger: TriggerOption = "request",
    traffic: Traffic = 1,
    segment: Segments = None,
    stop_if_worse: Annotated[
        bool, typer.Option("--stop-if-worse", help="Serve the baseline to an arm that proves worse than it.")
    ] = False,
    horizon: Horizon = WEEK,
    planned_users: Annotated[int, typer.Option(min=1, max=10**12, help="Where the intervals are tightest.")] = 100_000,
    aa: Annotated[bool, typer.Option("--aa", help="Split users as usual, but serve all alike.")] = False,
    as_json: Json = False,
) -> None:
    """Start an experiment. One runs at a time at a placement, and its shares are fixed.

    A variant that would be served exactly as arm model is refused, unless --aa is given.
    """
    from butfor.experiments import lifecycle
    from butfor.experiments.design import ExperimentDesign, parse_variant

    design = ExperimentDesign(
        holdout=holdout,
        baseline=baseline,
        variants=[parse_variant(spec) for spec in variant or ()],
        placements=placement or (),
        trigger=trigger,
        segments=segment or (),
        traffic=traffic,
        horizon=horizon,
        planned_users=planned_users,
        aa=aa,
        stop_if_worse=stop_if_worse,
    )
    with open_database() as (settings, database):
        started = lifecycle.start(database, settings, name, design)
        with database.read() as connection:
            _warn_of_unmodelled(connection, design)
    tuning = f"Its intervals are tightest at {planned_users:,} users, which --planned-users sets"
    print_result(as_json, started.terms(), f"Started {name}: {_arms(started.terms())}. {tuning}. See `butfor lift`.")


def _warn_of_unmodelled(connection: "Connection", design: "ExperimentDesign") -> None:
    """Warn if there is no model, and of each variant with an incremental objective that its version lacks."""
    from butfor.model import registry

    active = registry.active(connection)
    if active is None and not design.aa:
        warn("No model is active, so arm model gets the baseline and popular items. Run `butfor train`.")
    for variant in design.variants:
        version = registry.find(connection, variant.model) if variant.model else active
        if variant.objective not in (None, "auto", "outcome") and not (version and version.manifest.incremental):
            warn(f"Variant {variant.name} ranks by outcome until its model estimates {variant.objective}.")


@experiment.command()
def ramp(name: str, traffic: Annotated[float, typer.Argument(help="Such as 0.5.")], as_json: Json = False) -> None:
    """Let a larger share of people enrol. Nobody who has enrolled changes arm."""
    from butfor.experiments import lifecycle

    with open_database() as (_, database), database.write() as connection:
        ramped = lifecycle.ramp(connection, name, traffic)
    print_result(as_json, ramped.terms(), f"Ramped {name}: {_arms(ramped.terms())}.")


@experiment.command()
def stop(
    name: Annotated[str | None, typer.Argument(help="Needed if several are running.")] = None,
    keep: Annotated[
        Literal["model", "baseline"] | None, typer.Option(help="Everyone's arm at its placements from now on.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Stop an experiment. Users whose horizon is still open are left out of its result.

    If --stop-if-worse has stopped arm model, the baseline is kept unless --keep says otherwise.
    """
    from butfor.experiments import lifecycle
    from butfor.experiments.assignment import ArmAssigner
    from butfor.experiments.store import list_experiments
    from butfor.reports.stored import LIFT, StoredReports

    with open_database() as (settings, database), database.write() as connection:
        stopped = lifecycle.stop(connection, name, keep)
        assigner = ArmAssigner(list_experiments(connection))
        lift = StoredReports().updated(connection).get(LIFT)
    arms = assigner.default_arms(stopped.placements, settings.default_arm)
    served = ", ".join(f"{arm} at {place}" if place else arm for place, arm in arms.items())
    if "model" in arms.values() and _is_model_worse(stopped.terms(), lift):
        warn("Arm model was found worse, and is served to everyone. `butfor pause` serves everyone the baseline.")
    print_result(as_json, stopped.terms(), f"Stopped {stopped.name}. Everyone is in arm {served}.")


def _is_model_worse(terms: "ExperimentTerms", stored: "TimedLift | None") -> bool:
    """Return whether arm `model` has done worse in an experiment, by the guard or by the service's latest result."""
    worse_arms = [stopped.arm for stopped in terms.stopped_arms]
    for result in (stored.lift, *stored.others) if stored else ():
        if result.experiment == terms.name and result.sample_ratio_ok:
            worse_arms += [comparison.arm for comparison in result.comparisons if comparison.verdict == "worse"]
    return "model" in worse_arms and not terms.aa


@experiment.command("list")
def list_(as_json: Json = False) -> None:
    """List every experiment."""
    from butfor.experiments.store import list_experiments

    with open_database() as (_, database), database.read() as connection:
        all_terms = [stored.terms() for stored in list_experiments(connection)]
    if as_json:
        print_json(all_terms)
    elif all_terms:
        print_table(["name", "arms", "horizon", "started", "stopped", "kept"], map(_table_row, all_terms))
    else:
        say("No experiment has been run.")


@experiment.command()
def plan(
    lift: Annotated[float, typer.Option(help="The relative lift to detect.")] = 0.1,
    metric: Annotated[PlannedMetric, typer.Option(help="What the lift is in, per user.")] = "conversion",
    holdout: Holdout = 0.1,
    baseline: Baseline = 0,
    variant: Variants = None,
    placement: Placements = None,
    trigger: TriggerOption = "request",
    traffic: Traffic = 1,
    segment: Segments = None,
    horizon: Horizon = WEEK,
    conversion: Annotated[float | None, typer.Option(help="Per user in one horizon; from the log by default.")] = None,
    users_per_day: Annotated[float | None, typer.Option(min=1, help="New ones; from the log by default.")] = None,
    as_json: Json = False,
) -> None:
    """Work out how many users and days a lift of this size needs, at this shop's own rates."""
    from butfor.experiments import planning
    from butfor.experiments.design import ExperimentDesign, parse_variant
    from butfor.experiments.visitors import read_visitors
    from butfor.log.reader import LogReader

    variants = [parse_variant(spec) for spec in variant or ()]
    design = ExperimentDesign(
        holdout=holdout,
        baseline=baseline,
        variants=variants,
        placements=placement or (),
        trigger=trigger,
        segments=segment or (),
        traffic=traffic,
        horizon=horizon,
    )
    design.check()  # before the log is read
    visitors = VisitorRates(horizon=horizon)
    with open_database() as (settings, database), database.read() as connection:
        if conversion is None or users_per_day is None or metric != "conversion":
            visitors = read_visitors(LogReader(connection, now()), settings, design)
    needed = planning.plan(
        design, visitors, lift=lift, metric=metric, conversion=conversion, users_per_day=users_per_day
    )
    days = (
        "; pass --users-per-day for the days" if needed.days is None else f" and about {math.ceil(needed.days):,} days"
    )
    users = "users who reach a list" if trigger == "reached" else "enrolled users"
    lines = [
        f"At a conversion of {needed.conversion:.2%}, finding a lift of {lift:+.1%} in {metric} with "
        f"{planning.POWER:.0%} power takes {needed.users:,} {users}{days}, with {_shares(design.shares, traffic)}.",
    ]
    if len(design.pairs) > 1:
        lines += [f"  {pair.arm} against {pair.against}: {pair.users:,}" for pair in needed.comparisons]
    coming = planning.users_within(planning.LONGEST_DAYS, visitors, users_per_day)
    planned_users = min(needed.users, math.ceil(coming * traffic)) if coming else needed.users
    if planned_users < needed.users:
        lines.append(
            f"Only {planned_users:,} enrol in {planning.LONGEST_DAYS} days, so only a larger lift will show by then. "
            "Arms of more equal size need fewer users, and conversion needs fewer than revenue."
        )
    lines.append(f"Start with --planned-users {planned_users}.")
    print_result(as_json, needed, "\n".join(lines))


def _table_row(terms: ExperimentTerms) -> list[object]:
    times = (at and at[:19] for at in (terms.started_at, terms.stopped_at))
    return [terms.name, _arms(terms), terms.horizon, *times, terms.kept]


def _arms(terms: ExperimentTerms) -> str:
    """Describe an experiment's arms in a line, such as "model 90%, holdout 10%, at cart (A/A)"."""
    places = f", at {', '.join(terms.placements)}" if terms.placements else ""
    remarks = ["A/A"] if terms.aa else []
    if terms.trigger == "reached":
        remarks.append("counting those who reach a list")
    remarks += [f"{stopped.arm} was stopped" for stopped in terms.stopped_arms]
    return _shares(terms.shares, terms.traffic) + places + "".join(f" ({remark})" for remark in remarks)


def _shares(shares: dict[str, float], traffic: float) -> str:
    text = ", ".join(f"{arm} {100 * share:g}%" for arm, share in shares.items())
    return text if traffic == 1 else f"{text}, of {100 * traffic:g}% of the traffic"
