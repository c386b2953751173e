"""An experiment that has been started, and the arm that it gives each person."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from butfor.database.rows import Row, to_json
from butfor.experiments.design import Design
from butfor.log.person import Person
from butfor.reports.experiments import ExperimentTerms, Ramp, StoppedArm
from butfor.settings import DefaultArm
from butfor.times import format_duration, rfc3339


@dataclass(frozen=True, kw_only=True)
class Experiment(Design):
    """A design, with what has happened to it."""

    name: str
    salt: str
    goal_events: Sequence[str]
    started_at: int
    stopped_at: int | None = None
    was_paused: bool = False
    ramps: Sequence[Ramp] = ()  # none, if it always had all the traffic
    stopped_arms: Sequence[StoppedArm] = ()
    kept: DefaultArm | None = None  # everyone's arm at its placements, since it stopped

    def terms(self) -> ExperimentTerms:
        """As a person is shown them."""
        written_out = {
            "running": self.stopped_at is None,
            "shares": self.shares,
            "horizon": format_duration(self.horizon),
            "started_at": rfc3339(self.started_at),
            "stopped_at": None if self.stopped_at is None else rfc3339(self.stopped_at),
        }
        return ExperimentTerms.model_validate(vars(self) | written_out)

    def arm_of(self, person: Person) -> str | None:
        """Their enrolment's. Else two independent hashes of their earliest id say whether they are in its traffic, and
        in which arm, so that a ramp moves nobody and every process agrees."""
        if enrolment := person.enrolments.get(self.name):
            return enrolment[-1]
        id_ = person.earliest_id(self.started_at)
        if self.traffic < 1 and _lot(f"traffic {self.salt}:{id_}") >= self.traffic:
            return None
        lot = _lot(f"{self.salt}:{id_}")
        return next((arm for arm, bound in self._bounds if lot < bound), "model")

    @cached_property
    def _bounds(self) -> list[tuple[str, float]]:
        shares = {"holdout": self.holdout, "baseline": self.baseline} | {v.name: v.share for v in self.variants}
        return list(zip(shares, accumulate(shares.values()), strict=True))

    def enrolment(self, user_id: str, arm: str, at: int, context: Mapping[str, Any] | None = None) -> Row:
        """The log's row for someone who asks at this instant. Only an id's earliest is kept."""
        segments = {name: context[name] for name in self.segments if context.get(name) is not None} if context else {}
        row = {"user_id": user_id, "experiment": self.name, "arm": arm, "enrolled_at": at}
        return row | {"context": to_json(segments)} if segments else row


def _lot(text: str) -> float:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48
