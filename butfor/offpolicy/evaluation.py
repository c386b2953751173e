"""Running the estimators over the log."""

from itertools import chain

import numpy as np
import polars as pl

from butfor.errors import ButforError
from butfor.ids import hashes
from butfor.log.counts import count_without_propensity
from butfor.log.reader import LogReader
from butfor.offpolicy.targets import TargetPolicy
from butfor.reports.offpolicy import OffPolicyReport
from butfor.settings import RewardRule
from butfor.statistics.offpolicy import estimate

SMOOTHING = 50  # impressions' worth of the overall rate in each item's


def evaluate_policy(
    log: LogReader, policy: TargetPolicy, rule: RewardRule, *, watermark: int = 0, unseen: bool = False
) -> OffPolicyReport:
    """Estimate a policy's reward per impression. A model's `watermark` tells which rows it may have been
    trained on, and `unseen` drops those."""
    rows = _logged(log, policy, rule, watermark, unseen)
    notes = []
    if unweighed := count_without_propensity(log):
        notes.append(f"{unweighed:,} imported impressions have no propensity, and were left out.")
    if unplaced := rows["unplaced"].sum():
        notes.append(f"{unplaced:,} impressions have no position, and were taken to be first.")
    if uncovered := rows["chance"].null_count():
        notes.append(f"{uncovered:,} impressions at positions that the policy does not fill were left out.")
    if (rows := rows.drop_nulls("chance")).is_empty():
        raise ButforError("the policy fills none of the positions that the log has")
    if seen := rows["seen"].sum():
        notes.append(
            f"The model may have been trained on {seen:,} of these impressions, "
            "which flatters it: --unseen leaves them out."
        )

    # Each half of the users is given the items' reward rates in the other, so DR stays unbiased.
    halves = [rows.filter(pl.col("user") % 2 == half) for half in (0, 1)]
    rows = pl.concat(_with_rates(half, other, policy) for half, other in zip(halves, halves[::-1], strict=True))
    weights = (rows["chance"] / rows["propensity"]).to_numpy()
    rewards, users, logged_q, policy_q = (rows[name].to_numpy() for name in ("reward", "user", "q", "policy_q"))
    estimates = estimate(weights, rewards.astype(np.float64), users, logged_q, policy_q)
    if estimates.ips and abs(estimates.mean_weight - 1) > 0.1:
        notes.append(
            f"The mean weight is {estimates.mean_weight:.2f}, not 1: the policy shows items that "
            "the log could not, or the propensities are wrong."
        )
    return OffPolicyReport(rows=rows.height, logged_reward_rate=float(rewards.mean()), **vars(estimates), notes=notes)


def _logged(log: LogReader, policy: TargetPolicy, rule: RewardRule, watermark: int, unseen: bool) -> pl.DataFrame:
    """A list that could not have explored says nothing of any other, so it has no part here."""
    # A model has seen even the impressions that were still pending at its watermark: their clicks were events.
    seen = pl.col("logged_at") <= watermark
    imported = log.imported_impressions(
        ["user_id", "item_id", "timestamp", "position", "propensity", "reward"], explorable=True
    )
    for_replay = "request", "catalogue_revision", "objective", "placement_revision"
    served = log.served_impressions(rule, watermark if unseen else 0, explorable=True, closed=True, extra=for_replay)

    kept = "item_id", "position", "propensity", "reward", "seen", "unplaced", "chance", "choice"
    position, parts = pl.col("position"), []
    for frame in chain(imported, served):
        frame = frame.filter(~seen) if unseen else frame
        if frame.height:
            frame = frame.with_columns(position.fill_null(1), unplaced=position.is_null(), seen=seen)
            parts.append(policy.with_chances(frame).select(*kept, user=hashes(frame["user_id"])))
    if not parts:
        raise ButforError(
            f"no impression{' since the model was trained' * unseen} has both a propensity and a closed window. "
            "Off-policy evaluation needs the chance with which each item was shown: `butfor serve` logs it, "
            "and `butfor import impressions` takes it as the column `propensity`"
        )
    return pl.concat(parts)


def _with_rates(rows: pl.DataFrame, others: pl.DataFrame, policy: TargetPolicy) -> pl.DataFrame:
    overall = float(others["reward"].sum()) / max(others.height, 1)
    rate = (pl.sum("reward") + SMOOTHING * overall) / (pl.len() + SMOOTHING)
    rates = others.group_by("item_id").agg(q=rate)
    return rows.join(rates, on="item_id", how="left", maintain_order="left").with_columns(
        pl.col("q").fill_null(overall), policy_q=policy.expected(rows, rates, overall).cast(pl.Float64)
    )
