"""Ranked against explored impressions: whether ranking beats chance, and what exploring costs."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection, func, select

from butfor.settings import RewardRule
from butfor.statistics.clustered import Z_95
from butfor.statistics.lift import Interval
from butfor.storage.batches import visible
from butfor.storage.impressions import served
from butfor.storage.schema import events, recommendations
from butfor.times import DAY, HOUR, now, rfc3339

WINDOW = 7 * DAY
MOST_RECOMMENDATIONS = 100_000

_NOTHING_TO_COMPARE = {
    **dict.fromkeys(("ranked", "explored", "difference", "cost")),
    "reason": "there are no ranked and explored impressions with a closed attribution window yet",
}


def read_exploration(connection: Connection, rule: RewardRule) -> dict[str, Any]:
    """On the latest recommendations whose window has closed."""
    as_of, table = now(), recommendations
    end = as_of - rule.window
    closed = table.c.timestamp.between(end - WINDOW, end)
    latest = select(table.c.timestamp).where(closed).order_by(table.c.timestamp.desc())
    since = connection.scalar(latest.offset(MOST_RECOMMENDATIONS).limit(1)) or end - WINDOW
    where = closed, table.c.timestamp > since, table.c.epsilon > 0
    sums = [_by_user(frame) for frame in served(connection, rule, as_of, *where, extra=("mode",))]
    report = {"since": rfc3339(since), "unmatched_events": _unmatched(connection, as_of)}
    users = pl.concat(sums).group_by("user_id").sum() if sums else None
    if users is None or not (users["ranked"].sum() and users["explored"].sum()):
        return report | _NOTHING_TO_COMPARE
    return report | _compared(users)


def _by_user(impressions: pl.DataFrame) -> pl.DataFrame:
    # In slot mode a list gives one explored impression however long it is. Ranked ones are weighed
    # to match, or long lists on a quiet page would count against ranking.
    weight = pl.when(pl.col("mode") == "slot").then(1 / pl.col("k")).otherwise(1.0)
    explored, ranked, reward = pl.col("explored"), ~pl.col("explored"), pl.col("reward")
    return impressions.group_by("user_id").agg(
        ranked=ranked.sum(),
        ranked_weight=weight.filter(ranked).sum(),
        ranked_reward=(weight * reward).filter(ranked).sum(),
        explored=explored.sum(),
        explored_weight=explored.sum().cast(pl.Float64),
        explored_reward=reward.filter(explored).sum().cast(pl.Float64),
        rewards=reward.sum(),
    )


def _compared(users: pl.DataFrame) -> dict[str, Any]:
    sides, residuals = {}, []
    for side in "ranked", "explored":
        rewards, weights = (users[f"{side}_{name}"].to_numpy() for name in ("reward", "weight"))
        rate = float(rewards.sum() / weights.sum())
        sides[side] = {"impressions": int(users[side].sum()), "reward_rate": rate}
        residuals.append((rewards - rate * weights) / weights.sum())
    gap = sides["ranked"]["reward_rate"] - sides["explored"]["reward_rate"]
    margin = Z_95 * math.sqrt(np.square(residuals[0] - residuals[1]).sum())  # clustered by user
    difference = Interval(gap, gap - margin, gap + margin) if margin > 1e-12 else Interval(gap)
    forgone = gap * sides["explored"]["impressions"]
    possible = float(users["rewards"].sum()) + forgone
    cost = {"rewards": forgone, "share_of_rewards": forgone / possible if possible > 0 else None}
    return sides | {"difference": asdict(difference), "cost": cost, "reason": None}


def _unmatched(connection: Connection, as_of: int) -> dict[str, int]:
    """Of the last hour's events that name a recommendation, how many match none."""
    named = recommendations.c.recommendation_id == events.c.recommendation_id
    missing = func.count().filter(~select(1).where(named).exists())
    recent = events.c.timestamp.between(as_of - HOUR, as_of)
    query = select(func.count(), missing).where(events.c.recommendation_id.is_not(None), recent, visible(events))
    total, unmatched = connection.execute(query).one()
    return {"named": total, "unmatched": unmatched}
