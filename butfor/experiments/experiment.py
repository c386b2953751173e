"""An experiment's fixed terms, and the arm that they give each user."""

import hashlib
from dataclasses import dataclass, fields
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from butfor.database.rows import Row
from butfor.database.schema import experiments
from butfor.errors import NotFoundError
from butfor.reports.experiments import ExperimentTerms
from butfor.settings import Arm
from butfor.times import format_duration, rfc3339


@dataclass(frozen=True)
class Experiment:
    """One row of the table of experiments."""

    name: str
    salt: str
    holdout: float
    baseline: float
    aa: bool  # users are split as usual, but all are served as arm `model`
    goal_events: str  # a JSON array
    horizon: int
    planned_users: int
    started_at: int
    stopped_at: int | None = None
    was_paused: bool = False

    @property
    def shares(self) -> dict[Arm, float]:
        """The share of users in each arm that has any."""
        shares: dict[Arm, float] = {
            "model": round(1 - self.holdout - self.baseline, 12),
            "baseline": self.baseline,
            "holdout": self.holdout,
        }
        return {arm: share for arm, share in shares.items() if share > 0}

    def terms(self) -> ExperimentTerms:
        """As a person is shown them."""
        return ExperimentTerms(
            name=self.name,
            running=self.stopped_at is None,
            shares=self.shares,
            aa=self.aa,
            horizon=format_duration(self.horizon),
            planned_users=self.planned_users,
            started_at=rfc3339(self.started_at),
            stopped_at=None if self.stopped_at is None else rfc3339(self.stopped_at),
            was_paused=self.was_paused,
        )

    def arm_of(self, user_id: str) -> Arm:
        """By a salted hash of the id, so it is the same in every process."""
        digest = hashlib.sha256(f"{self.salt}:{user_id}".encode()).digest()
        lot = int.from_bytes(digest[:6]) / 2**48
        if lot < self.holdout:
            return "holdout"
        return "baseline" if lot < self.holdout + self.baseline else "model"

    def enrolment(self, user_id: str, at: int) -> Row:
        """The log's row for a user who asks at this instant. Only their earliest is kept."""
        arm = self.arm_of(user_id)
        return {"user_id": user_id, "experiment": self.name, "arm": arm, "enrolled_at": at}


def list_experiments(connection: Connection, *where: ColumnElement[Any]) -> list[Experiment]:
    """In the order in which they started."""
    query = select(*experiments.c[tuple(field.name for field in fields(Experiment))])
    return [Experiment(*row) for row in connection.execute(query.where(*where).order_by(experiments.c.started_at))]


def running_experiment(connection: Connection) -> Experiment | None:
    """One runs at a time."""
    return next(iter(list_experiments(connection, experiments.c.stopped_at.is_(None))), None)


def find_experiment(connection: Connection, name: str | None = None) -> Experiment | None:
    """The one of that name, or else the latest if there is any."""
    found = [each for each in list_experiments(connection) if name in (None, each.name)]
    if name is not None and not found:
        raise NotFoundError(f"there is no experiment {name!r}: see `butfor experiment list`")
    return found[-1] if found else None
