"""The shape of the report on whether ranking beats chance, and on what exploring costs."""

from butfor.reports.report import Report
from butfor.statistics.lift import Interval


class RewardRate(Report):
    """The number of impressions of one kind, ranked or explored, and the share of them that were rewarded."""

    impressions: int
    reward_rate: float


class ExplorationCost(Report):
    """The extra rewards that ranked items would have earned in the places of the explored ones."""

    rewards: float
    share_of_rewards: float | None


class UnmatchedEvents(Report):
    """How many of the last hour's events name a recommendation, and how many of those match none."""

    named: int
    unmatched: int


class RankedAgainstExplored(Report):
    """The reward rates of ranked and explored impressions side by side, or the `reason` that there are none."""

    ranked: RewardRate | None
    explored: RewardRate | None
    difference: Interval | None
    cost: ExplorationCost | None
    reason: str | None


class ExplorationReport(RankedAgainstExplored):
    """Ranked against explored impressions, in the latest recommendations whose attribution window has closed."""

    since: str
    unmatched_events: UnmatchedEvents
