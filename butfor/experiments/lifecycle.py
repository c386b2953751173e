"""Starting and stopping. There is no changing: shares are fixed for an experiment's life."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import asdict, replace

from sqlalchemy import Connection, insert, update

from butfor.database.rows import to_json
from butfor.database.schema import experiments
from butfor.database.state import raise_revision, read_state
from butfor.errors import ButforError
from butfor.experiments.experiment import Experiment, list_experiments, running_experiment
from butfor.times import now


def check_shares(holdout: float, baseline: float) -> None:
    """Refuse shares that leave nothing to compare."""
    if not (holdout >= 0 and baseline >= 0 and 0 < holdout + baseline < 1):
        raise ButforError(
            "--holdout and --baseline are shares, such as 0.1, that must add up to more than 0 and less than 1"
        )


def start(
    connection: Connection,
    name: str,
    *,
    holdout: float,
    baseline: float,
    horizon: int,
    planned_users: int,
    goal_events: Sequence[str],
    aa: bool = False,
    salt: str | None = None,
) -> Experiment:
    """Begin an experiment. Its `salt`, which decides who is in which arm, is random unless one is given."""
    check_shares(holdout, baseline)
    if not (name.isprintable() and re.fullmatch(r"\S(.{0,98}\S)?", name)):
        raise ButforError("an experiment's name is 1 to 100 printable characters, with no space at either end")
    raise_revision(connection)  # first, as its lock makes the checks below hold
    if running := running_experiment(connection):
        raise ButforError(
            f"experiment {running.name!r} is running, and one runs at a time: `butfor experiment stop` ends it"
        )
    if list_experiments(connection, experiments.c.name == name):
        raise ButforError(f"there has been an experiment {name!r} already: choose another name")
    experiment = Experiment(
        name=name,
        salt=salt or secrets.token_hex(16),
        holdout=holdout,
        baseline=baseline,
        aa=aa,
        goal_events=to_json(goal_events),
        horizon=horizon,
        planned_users=planned_users,
        started_at=now(),
        was_paused=read_state(connection).paused,
    )
    connection.execute(insert(experiments), asdict(experiment))
    return experiment


def stop(connection: Connection) -> Experiment:
    """End the running experiment, and return it."""
    raise_revision(connection)
    if (running := running_experiment(connection)) is None:
        raise ButforError("no experiment is running")
    stopped = replace(running, stopped_at=now())
    connection.execute(update(experiments).filter_by(name=stopped.name).values(stopped_at=stopped.stopped_at))
    return stopped
