"""What recommendations add: the shape of `butfor lift --json` and `GET /v1/lift`. See docs/lift.md."""

from typing import Literal, get_args

from pydantic import Field

from butfor.reports.exploration import ExplorationReport
from butfor.reports.report import Report
from butfor.statistics.lift import Interval, LiftVerdict

Metric = Literal["conversion", "count", "revenue"]
METRICS: tuple[Metric, ...] = get_args(Metric)


class ArmTotals(Report):
    """One arm's users, and the uncapped totals of those whose horizon has closed."""

    share: float
    users: int = Field(description="Those whose horizon has closed")
    pending: int
    conversions: int
    orders: int
    revenue: float


class Contrast(Report):
    """Names one metric, of one arm against another."""

    arm: str
    against: str
    metric: Metric


class ExtraRevenue(Report):
    """The lift in revenue, over all of an arm's users."""

    estimate: float
    low: float | None
    high: float | None
    horizon: str


class Comparison(Contrast):
    """The lift per user, with an interval that holds however often it is looked at."""

    verdict: LiftVerdict
    absolute: Interval | None
    relative: Interval | None
    reason: str | None = Field(description="Why a figure is missing")
    variance_removed: float = Field(description="The share that users' earlier outcomes explained")
    extra_revenue: ExtraRevenue | None = Field(default=None, description="For `revenue` only")


class Provisional(Contrast):
    """The lift with pending users too, on what they have done so far: no interval and no verdict."""

    absolute: float
    relative: float | None


class Look(Report):
    """The absolute lift as it stood when so many users' horizons had closed."""

    as_of: str
    users: int
    estimate: float
    low: float | None
    high: float | None


class LiftOverTime(Contrast):
    """How a lift and its interval have moved."""

    points: list[Look]


class ExperimentResult(Report):
    """One experiment's result. If none has been run, `experiment` is null and the fields with defaults are absent."""

    experiment: str | None
    horizon: str | None
    as_of: str
    goal_events: list[str] = []
    planned_users: int = 0
    running: bool = False
    aa: bool = False
    was_paused: bool = False
    sample_ratio_ok: bool | None
    arms: dict[str, ArmTotals]
    comparisons: list[Comparison]
    provisional: list[Provisional] = []
    history: list[LiftOverTime] = []
    reason: str | None = Field(default=None, description="Why there is no result")
    summary: str = Field(description="The result in a sentence or two")


class LiftReport(ExperimentResult):
    """An experiment's result, and beside it how ranked items fare against explored ones."""

    exploration: ExplorationReport


class TimedLift(Report):
    """The stored copy of the latest lift, with the time that it took to work out."""

    lift: LiftReport
    seconds: float
