"""Whether ranking beats chance, and what exploring costs."""

from butfor.reports.report import Report
from butfor.statistics.lift import Interval


class RewardRate(Report):
    """How often impressions of one kind were rewarded."""

    impressions: int
    reward_rate: float


class ExplorationCost(Report):
    """The rewards that ranked items would have earned in the explored ones' places, beyond what those did."""

    rewards: float
    share_of_rewards: float | None


class UnmatchedEvents(Report):
    """The last hour's events that name a recommendation, and those of them that match none."""

    named: int
    unmatched: int


class RankedAgainstExplored(Report):
    """The two kinds of impression side by side, or the `reason` that they cannot be."""

    ranked: RewardRate | None
    explored: RewardRate | None
    difference: Interval | None
    cost: ExplorationCost | None
    reason: str | None


class ExplorationReport(RankedAgainstExplored):
    """That comparison, on the latest recommendations whose window has closed."""

    since: str
    unmatched_events: UnmatchedEvents
