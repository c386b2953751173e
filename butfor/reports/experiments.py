"""Experiments as `butfor experiment` reports them."""

from butfor.reports.report import Report
from butfor.settings import Arm


class ExperimentTerms(Report):
    """An experiment's fixed terms, and its state."""

    name: str
    running: bool
    shares: dict[Arm, float]
    aa: bool
    horizon: str
    planned_users: int
    started_at: str
    stopped_at: str | None
    was_paused: bool


class Plan(Report):
    """What it takes to find this relative lift at this conversion."""

    lift: float
    conversion: float
    users: int
    days: float | None  # the horizon included; None where no new users are arriving
