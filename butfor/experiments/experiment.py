"""An experiment that has been started, and the arm that it gives each person."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from butfor.database.rows import Row, to_json
from butfor.experiments.design import ExperimentDesign
from butfor.log.person import Person
from butfor.reports.experiments import ExperimentTerms, Ramp, StoppedArm
from butfor.settings import DefaultArm
from butfor.times import format_duration, rfc3339


@dataclass(frozen=True, kw_only=True)
class Experiment(ExperimentDesign):
    """An experiment's design, together with its name and all that has happened to it since it started."""

    name: str
    salt: str  # decides, with a person's id, which arm they are in
    goal_events: Sequence[str]
    started_at: int  # in microseconds since 1970
    stopped_at: int | None = None  # None while it runs
    was_paused: bool = False
    ramps: Sequence[Ramp] = ()  # none, if it has always had all the traffic
    stopped_arms: Sequence[StoppedArm] = ()
    kept: DefaultArm | None = None  # the arm that serves everyone at its placements, since it stopped

    def terms(self) -> ExperimentTerms:
        """Return the experiment as the command line and the API show it, with its times and horizon as text."""
        formatted = {
            "running": self.stopped_at is None,
            "shares": self.shares,
            "horizon": format_duration(self.horizon),
            "started_at": rfc3339(self.started_at),
            "stopped_at": None if self.stopped_at is None else rfc3339(self.stopped_at),
        }
        return ExperimentTerms.model_validate(vars(self) | formatted)

    def arm_of(self, person: Person) -> str | None:
        """Return the person's arm in this experiment, or None if they fall outside its share of the traffic.

        Someone who has enrolled keeps that arm. For anyone else, two independent hashes of their earliest id decide
        whether they are in the traffic, and in which arm. So raising the share of the traffic moves nobody to another
        arm, and every process agrees.
        """
        if enrolment := person.enrolments.get(self.name):
            return enrolment[-1]
        id_ = person.earliest_id(self.started_at)
        if self.traffic < 1 and _hash_to_fraction(f"traffic {self.salt}:{id_}") >= self.traffic:
            return None
        fraction = _hash_to_fraction(f"{self.salt}:{id_}")
        for arm, upper_bound in self._upper_bounds:
            if fraction < upper_bound:
                return arm
        return "model"

    @cached_property
    def _upper_bounds(self) -> list[tuple[str, float]]:
        """Where each arm's stretch of the interval from 0 to 1 ends. Arm `model` has the remainder."""
        shares = {"holdout": self.holdout, "baseline": self.baseline}
        shares |= {variant.name: variant.share for variant in self.variants}
        return list(zip(shares, accumulate(shares.values()), strict=True))

    def enrolment(self, user_id: str, arm: str, at: int, context: Mapping[str, Any] | None = None) -> Row:
        """Build the log's row that enrols this user in an arm at the instant `at`, in microseconds since 1970.

        The row holds those keys of the request's `context` that are the experiment's segments. Of several rows for one
        user, the log keeps only the earliest.
        """
        row = {"user_id": user_id, "experiment": self.name, "arm": arm, "enrolled_at": at}
        if context:
            segment_values = {name: context[name] for name in self.segments if context.get(name) is not None}
            if segment_values:
                row["context"] = to_json(segment_values)
        return row


def _hash_to_fraction(text: str) -> float:
    """Map text to a number from 0 up to 1, uniformly, by the first 48 bits of its SHA-256."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:6]) / 2**48
