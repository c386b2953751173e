"""Experiments as `butfor experiment` and its routes report them."""

from collections.abc import Sequence

from butfor.reports.report import Report
from butfor.settings import DefaultArm, Objective


class Variant(Report):
    """One more arm that butfor ranks, by another model version or objective."""

    name: str
    share: float
    model: int | None = None
    objective: Objective | None = None


class Ramp(Report):
    """The share of people who enrol, from one moment on."""

    at: str
    traffic: float


class StoppedArm(Report):
    """An arm that was found worse, and has been served the baseline since."""

    arm: str
    at: str


class ExperimentTerms(Report):
    """An experiment's terms, and its state."""

    name: str
    running: bool
    shares: dict[str, float]
    aa: bool
    horizon: str
    planned_users: int
    started_at: str
    stopped_at: str | None
    was_paused: bool
    variants: list[Variant]
    placements: list[str]  # none stands for all
    segments: list[str]
    traffic: float
    ramps: list[Ramp]
    stop_if_worse: bool
    stopped_arms: list[StoppedArm]
    kept: DefaultArm | None


class Visitors(Report):
    """The shop's own rates, as far as its log tells them."""

    horizon: int
    conversion: float | None = None  # within that horizon
    buyers_per_day: float | None = None  # where the log has no conversion to give
    arrivals: Sequence[tuple[int, float]] = ()  # how many people had come, after how many days


class PlannedComparison(Report):
    """How many people must enrol, in all arms together, for one pair of arms to tell."""

    arm: str
    against: str
    users: int


class Plan(Report):
    """What it takes to find this relative lift at this conversion, in the comparison that needs the most."""

    lift: float
    conversion: float
    users: int
    days: float | None  # the horizon included; None where no new users are arriving
    comparisons: list[PlannedComparison]
