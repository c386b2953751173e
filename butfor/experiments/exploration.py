"""Ranked against explored impressions: whether ranking beats chance, and what exploring costs."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from butfor.arrays import Floats
from butfor.log.counts import count_named_events
from butfor.log.reader import LogReader
from butfor.reports.exploration import (
    ExplorationCost,
    ExplorationReport,
    RankedAgainstExplored,
    RewardRate,
    UnmatchedEvents,
)
from butfor.settings import RewardRule
from butfor.statistics.clustered import Z_95
from butfor.statistics.lift import Interval
from butfor.times import DAY, HOUR, rfc3339

LONGEST_PERIOD = 7 * DAY
MOST_RECOMMENDATIONS = 100_000
_LEAST_MARGIN = 1e-12  # a smaller one is rounding error, and gives no interval

_NOTHING_TO_COMPARE = RankedAgainstExplored(
    ranked=None,
    explored=None,
    difference=None,
    cost=None,
    reason="there are no ranked and explored impressions with a closed attribution window yet",
)


def read_exploration(log: LogReader, rule: RewardRule) -> ExplorationReport:
    """Compare the reward rates of ranked and explored impressions, in the latest lists whose rewards are final.

    Those are the lists whose attribution window has closed. An explored impression is one whose item chance chose. A
    trial's impressions are of neither kind, and are left out. The report also counts the last hour's events that name a
    recommendation, and those that match none.
    """
    closed = replace(log, until=log.until - rule.window)
    since = max(closed.start_of_latest(MOST_RECOMMENDATIONS), closed.until - LONGEST_PERIOD)
    impressions = log.served_impressions(rule, since, explorable=True, closed=True, extra=["mode"])
    users = pl.concat(map(_sums_by_user, impressions)).group_by("user_id").sum()
    has_both_kinds = users["ranked"].sum() and users["explored"].sum()
    comparison = _compare(users) if has_both_kinds else _NOTHING_TO_COMPARE
    named, unmatched = count_named_events(log, since=log.until - HOUR)
    events = UnmatchedEvents(named=named, unmatched=unmatched)
    return ExplorationReport(**dict(comparison), since=rfc3339(since), unmatched_events=events)


def _sums_by_user(impressions: pl.DataFrame) -> pl.DataFrame:
    """Sum each user's ranked and explored impressions: their number, their weight and their weighted rewards."""
    # Except in mode `slate`, a list gives one explored impression however long it is. Ranked ones are weighted to
    # match, or long lists on a quiet page would count against ranking.
    weight = pl.when(pl.col("mode") != "slate").then(1 / pl.col("drawn_for")).otherwise(1.0)
    explored = pl.col("explored") & (pl.col("source") != "trial")
    ranked = ~pl.col("explored")
    reward = pl.col("reward")
    return (
        impressions.filter(~pl.col("fixed"))
        .group_by("user_id")
        .agg(
            ranked=ranked.sum(),
            ranked_weight=weight.filter(ranked).sum(),
            ranked_reward=(weight * reward).filter(ranked).sum(),
            explored=explored.sum(),
            explored_weight=explored.sum().cast(pl.Float64),
            explored_reward=reward.filter(explored).sum().cast(pl.Float64),
            rewards=reward.sum(),
        )
    )


def _compare(users: pl.DataFrame) -> RankedAgainstExplored:
    """Return the two reward rates, their difference with an interval clustered by user, and the rewards forgone."""
    ranked, ranked_residuals = _reward_rate(users, "ranked")
    explored, explored_residuals = _reward_rate(users, "explored")
    gap = ranked.reward_rate - explored.reward_rate
    margin = Z_95 * math.sqrt(np.square(ranked_residuals - explored_residuals).sum())
    difference = Interval(gap, gap - margin, gap + margin) if margin > _LEAST_MARGIN else Interval(gap)
    forgone = gap * explored.impressions
    possible = float(users["rewards"].sum()) + forgone
    cost = ExplorationCost(rewards=forgone, share_of_rewards=forgone / possible if possible > 0 else None)
    return RankedAgainstExplored(ranked=ranked, explored=explored, difference=difference, cost=cost, reason=None)


def _reward_rate(users: pl.DataFrame, kind: str) -> tuple[RewardRate, Floats]:
    """Return the reward rate of the "ranked" or "explored" impressions, and each user's part in its error."""
    rewards = users[f"{kind}_reward"].to_numpy()
    weights = users[f"{kind}_weight"].to_numpy()
    rate = float(rewards.sum() / weights.sum())
    residuals = (rewards - rate * weights) / weights.sum()
    return RewardRate(impressions=int(users[kind].sum()), reward_rate=rate), residuals
