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

WINDOW = 7 * DAY
MOST_RECOMMENDATIONS = 100_000

_NOTHING_TO_COMPARE = RankedAgainstExplored(
    ranked=None,
    explored=None,
    difference=None,
    cost=None,
    reason="there are no ranked and explored impressions with a closed attribution window yet",
)


def read_exploration(log: LogReader, rule: RewardRule) -> ExplorationReport:
    """On the latest recommendations whose window has closed."""
    closed = replace(log, until=log.until - rule.window)
    since = max(closed.start_of_latest(MOST_RECOMMENDATIONS), closed.until - WINDOW)
    impressions = log.served_impressions(rule, since, explorable=True, closed=True, extra=["mode"])
    users = pl.concat(map(_by_user, impressions)).group_by("user_id").sum()
    compared = _compared(users) if users["ranked"].sum() and users["explored"].sum() else _NOTHING_TO_COMPARE
    named, unmatched = count_named_events(log, since=log.until - HOUR)
    events = UnmatchedEvents(named=named, unmatched=unmatched)
    return ExplorationReport(**dict(compared), since=rfc3339(since), unmatched_events=events)


def _by_user(impressions: pl.DataFrame) -> pl.DataFrame:
    # But for `slate`, a list gives one explored impression however long it is. Ranked ones are weighed
    # to match, or long lists on a quiet page would count against ranking.
    weight = pl.when(pl.col("mode") != "slate").then(1 / pl.col("drawn_for")).otherwise(1.0)
    explored, ranked, reward = pl.col("explored"), ~pl.col("explored"), pl.col("reward")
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


def _compared(users: pl.DataFrame) -> RankedAgainstExplored:
    (ranked, ranked_residuals), (explored, explored_residuals) = _rate(users, "ranked"), _rate(users, "explored")
    gap = ranked.reward_rate - explored.reward_rate
    margin = Z_95 * math.sqrt(np.square(ranked_residuals - explored_residuals).sum())  # clustered by user
    difference = Interval(gap, gap - margin, gap + margin) if margin > 1e-12 else Interval(gap)
    forgone = gap * explored.impressions
    possible = float(users["rewards"].sum()) + forgone
    cost = ExplorationCost(rewards=forgone, share_of_rewards=forgone / possible if possible > 0 else None)
    return RankedAgainstExplored(ranked=ranked, explored=explored, difference=difference, cost=cost, reason=None)


def _rate(users: pl.DataFrame, side: str) -> tuple[RewardRate, Floats]:
    """One side's rate, and each user's part in its error."""
    rewards, weights = users[f"{side}_reward"].to_numpy(), users[f"{side}_weight"].to_numpy()
    rate = float(rewards.sum() / weights.sum())
    return RewardRate(impressions=int(users[side].sum()), reward_rate=rate), (rewards - rate * weights) / weights.sum()
