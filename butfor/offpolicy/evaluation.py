"""Running the estimators over the log."""

from dataclasses import asdict
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.errors import ButforError
from butfor.ids import hashes
from butfor.offpolicy.policies import Policy
from butfor.settings import RewardRule
from butfor.statistics.offpolicy import estimate
from butfor.storage.frames import read_frames
from butfor.storage.impressions import imported, served
from butfor.storage.schema import imported_impressions, recommendations
from butfor.times import now

SMOOTHING = 50  # impressions' worth of the overall rate in each item's


def evaluate_policy(
    connection: Connection,
    policy: Policy,
    rule: RewardRule,
    *,
    since: int | None = None,
    trained_until: int | None = None,
) -> dict[str, Any]:
    rows = _logged(connection, policy, rule, since)
    notes = []
    if unplaced := rows["unplaced"].sum():
        notes.append(f"{unplaced:,} impressions have no position, and were taken to be first.")
    if uncovered := rows["chance"].null_count():
        notes.append(
            f"{uncovered:,} impressions at positions that the policy does not fill were left out."
        )
    if (rows := rows.drop_nulls("chance")).is_empty():
        raise ButforError("the policy fills none of the positions that the log has")
    if trained_until and (
        seen := (rows["timestamp"].fill_null(0) < trained_until - rule.window).sum()
    ):
        notes.append(
            f"The model may have been trained on {seen:,} of these impressions, "
            "which flatters it: --unseen leaves them out."
        )

    # Each half of the users is given the items' reward rates in the other, so DR stays unbiased.
    halves = [rows.filter(pl.col("user") % 2 == half) for half in (0, 1)]
    rows = pl.concat(
        _with_rates(half, other, policy) for half, other in zip(halves, halves[::-1], strict=True)
    )
    weights = (rows["chance"] / rows["propensity"]).to_numpy()
    rewards, users, logged_q, policy_q = (
        rows[name].to_numpy() for name in ("reward", "user", "q", "policy_q")
    )
    estimates = estimate(weights, rewards.astype(np.float64), users, logged_q, policy_q)
    if estimates.ips and abs(estimates.mean_weight - 1) > 0.2:
        notes.append(
            f"The mean weight is {estimates.mean_weight:.2f}, not "
            "1: the policy shows items that the "
            "log could not, or the propensities are wrong."
        )
    return {
        "rows": rows.height,
        "logged_reward_rate": float(rewards.mean()),
        **asdict(estimates),
        "notes": notes,
    }


def _logged(
    connection: Connection, policy: Policy, rule: RewardRule, since: int | None
) -> pl.DataFrame:
    """A list that could not have explored says nothing of any other, so it has no part here."""
    table = imported_impressions
    query = imported("user_id", "item_id", "position", "propensity", "reward", "timestamp")
    query = query.where(table.c.propensity.is_not(None), table.c.arm.is_distinct_from("baseline"))
    where = [recommendations.c.epsilon > 0]
    if since is not None:
        query = query.where(table.c.timestamp >= since)
        where.append(recommendations.c.timestamp >= since)
    extra = "request", "catalogue_revision", "objective"
    parts = []
    for frame in chain(
        read_frames(connection, query), served(connection, rule, now(), *where, extra=extra)
    ):
        frame = frame.drop_nulls("reward").with_columns(
            pl.col("position").fill_null(1), unplaced=pl.col("position").is_null()
        )
        if frame.height:
            kept = (
                "item_id",
                "position",
                "propensity",
                "reward",
                "timestamp",
                "unplaced",
                "chance",
                "choice",
            )
            parts.append(policy.with_chances(frame).select(*kept, user=hashes(frame["user_id"])))
    if not parts:
        raise ButforError(
            "no impression has both a propensity and a closed window. Off-policy evaluation needs "
            "the chance with which each item was shown: `butfor serve` logs it, and `butfor import "
            "impressions` takes it as the column `propensity`"
        )
    return pl.concat(parts)


def _with_rates(rows: pl.DataFrame, others: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    overall = float(others["reward"].sum()) / max(others.height, 1)
    rate = (pl.sum("reward") + SMOOTHING * overall) / (pl.len() + SMOOTHING)
    rates = others.group_by("item_id").agg(q=rate)
    return rows.join(rates, on="item_id", how="left", maintain_order="left").with_columns(
        pl.col("q").fill_null(overall),
        policy_q=policy.expected(rows, rates, overall).cast(pl.Float64),
    )
