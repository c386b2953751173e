"""Off-policy estimators: what another policy would have earned per impression, from a log with propensities.

Each of the n impressions has a reward r, and a weight w = π(item | request, position) / propensity, where π is the
other policy. With q̂ any estimate of the reward:

    IPS      mean(w·r)                                   unbiased
    clipped  mean(min(w, √n)·r)                          steadier, and biased low
    SNIPS    Σ w·r / Σ w                                 steadier, and consistent
    DR       mean(Σ_items π·q̂ + w·(r − q̂(logged item)))  unbiased, and steadier where q̂ is good
"""

import math
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.statistics.clustered import clustered_interval
from butfor.statistics.lift import Interval

SMALLEST_SAMPLE = 100  # the effective sample size below which no estimate is given


@dataclass(frozen=True)
class Estimates:
    """A policy's mean reward by each off-policy estimator, or the reason why there is no estimate."""

    effective_sample_size: float
    mean_weight: float  # near 1 if the log covers what the policy would do
    ips: Interval | None = None
    clipped_ips: Interval | None = None
    snips: Interval | None = None
    dr: Interval | None = None
    reason: str | None = None


def estimate(weights: Floats, rewards: Floats, users: Ints, logged_q: Floats, policy_q: Floats) -> Estimates:
    """Estimate a policy's mean reward per impression by IPS, clipped IPS, SNIPS and the doubly robust estimator.

    Each array has one value for each logged impression: its importance weight w, its reward, its user, the predicted
    reward q̂ of the logged item, and the predicted reward Σ π·q̂ of the policy's own choice. The 95% intervals are
    clustered by user. If the effective sample size is too small, the result has only a reason.
    """
    sample_size = effective_size(weights)
    if sample_size < SMALLEST_SAMPLE:
        reason = (
            f"the effective sample size is {sample_size:.1f}, under {SMALLEST_SAMPLE}: the log too "
            "seldom showed what this policy would. Collect more traffic, or explore more"
        )
        return Estimates(sample_size, float(weights.mean()), reason=reason)

    ips = clustered_interval(weights * rewards, users)
    clipped_weights = np.minimum(weights, math.sqrt(len(weights)))
    return Estimates(
        effective_sample_size=sample_size,
        mean_weight=float(weights.mean()),
        ips=ips,
        clipped_ips=clustered_interval(clipped_weights * rewards, users),
        snips=clustered_interval(weights * rewards, users, weights),
        dr=clustered_interval(policy_q + weights * (rewards - logged_q), users),
        reason="an interval takes several users and some rewards" if ips.low is None else None,
    )


def effective_size(weights: Floats) -> float:
    """Return (Σ w)² / Σ w²: how many rows of equal weight would tell as much as rows with these weights."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
