"""Starting, ramping and stopping. The arms' shares are fixed for an experiment's life."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import Connection

from butfor.database.audit import COMMAND_LINE, record
from butfor.database.database import Database
from butfor.database.state import raise_revision, read_state
from butfor.errors import ButforError, InvalidError
from butfor.experiments.design import Design, check_traffic
from butfor.experiments.experiment import Experiment
from butfor.experiments.store import RUNNING, add_experiment, find_experiment, list_experiments, save_experiment
from butfor.model import registry
from butfor.model.store import load_model
from butfor.reports.experiments import Ramp
from butfor.reports.verdicts import arm_name
from butfor.settings import DefaultArm, Settings
from butfor.times import now, rfc3339


def start(
    database: Database, settings: Settings, name: str, design: Design, salt: str | None = None, by: str = COMMAND_LINE
) -> Experiment:
    """Begin an experiment. Its `salt`, which decides who is in which arm, is random unless one is given."""
    design.check()
    with database.read() as connection:
        for version in {variant.model for variant in design.variants} - {None}:
            load_model(connection, settings, version)  # refuses a damaged one
    with database.write() as connection:
        raise_revision(connection)  # first, as its lock makes the checks hold
        check_startable(connection, name, design)
        record(connection, by, f"Started experiment “{name}”")
        return _start(connection, name, design, settings.goal_events, salt or secrets.token_hex(16))


def check_startable(connection: Connection, name: str, design: Design) -> None:
    """Refuse a bad or used name, a placement that another experiment has, and a version that cannot be served."""
    if not (name.isprintable() and re.fullmatch(r"\S(.{0,98}\S)?", name)):
        raise InvalidError("an experiment's name is 1 to 100 printable characters, with no space at either end")
    for earlier in list_experiments(connection):
        if earlier.stopped_at is None and design.overlaps(earlier):
            raise ButforError(
                f"experiment {earlier.name!r} is running, and one runs at a time at a placement: "
                "`butfor experiment stop` ends it, and two whose --placement flags differ run side by side"
            )
        if earlier.name == name:
            raise ButforError(f"there has been an experiment {name!r} already: choose another name")
    for variant in design.variants:
        if variant.model is not None and registry.find(connection, variant.model).pruned:
            raise ButforError(f"model version {variant.model} has been pruned")


def _start(connection: Connection, name: str, design: Design, goal_events: Sequence[str], salt: str) -> Experiment:
    at = now()
    experiment = Experiment(
        **vars(design),
        name=name,
        salt=salt,
        goal_events=goal_events,
        started_at=at,
        was_paused=read_state(connection).paused,
        ramps=[Ramp(at=rfc3339(at), traffic=design.traffic)] if design.traffic < 1 else [],
    )
    add_experiment(connection, experiment)
    return experiment


def ramp(connection: Connection, name: str, traffic: float, by: str = COMMAND_LINE) -> Experiment:
    """Let a larger share of people enrol."""
    check_traffic(traffic)
    running = _running(connection, name)
    if traffic < running.traffic:
        raise ButforError(
            f"experiment {name!r} has {100 * running.traffic:g}% of the traffic, and a ramp only rises: "
            "`butfor pause` serves everyone the baseline"
        )
    if traffic == running.traffic:
        return running
    record(connection, by, f"Ramped experiment “{name}” to {100 * traffic:g}% of people")
    ramps = [*running.ramps, Ramp(at=rfc3339(now()), traffic=traffic)]
    return save_experiment(connection, replace(running, traffic=traffic, ramps=ramps))


def stop(
    connection: Connection, name: str | None = None, keep: DefaultArm | None = None, by: str = COMMAND_LINE
) -> Experiment:
    """End the named experiment, or the only one that is running."""
    running = _running(connection, name)
    record(connection, by, f"Stopped experiment “{running.name}”" + (f", and kept {arm_name(keep)}" if keep else ""))
    return save_experiment(connection, replace(running, stopped_at=now(), kept=keep))


def _running(connection: Connection, name: str | None) -> Experiment:
    """Under the revision's lock, so that it can be changed."""
    raise_revision(connection)
    if name is not None and (named := find_experiment(connection, name)):
        if named.stopped_at is not None:
            raise ButforError(f"experiment {name!r} has been stopped")
        return named
    if not (running := list_experiments(connection, RUNNING)):
        raise ButforError("no experiment is running")
    if len(running) > 1:
        raise ButforError(f"several experiments are running, so name one: {', '.join(each.name for each in running)}")
    return running[0]
