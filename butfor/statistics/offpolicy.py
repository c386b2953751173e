"""What another policy would have earned per impression, from a log with propensities.

With w = π(item | request, position) / propensity and q̂ any estimate of the reward:

    IPS      mean(w·r)                                   unbiased
    clipped  mean(min(w, √n)·r)                          steadier, and biased low
    SNIPS    Σ w·r / Σ w                                 steadier, and consistent
    DR       mean(Σ_items π·q̂ + w·(r − q̂(logged item)))  unbiased, and steadier where q̂ is good
"""

import math
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.statistics.clustered import Z_95, clustered_ratio
from butfor.statistics.lift import Interval

SMALLEST_SAMPLE = 100


@dataclass(frozen=True)
class Estimates:
    """Each estimator's value, or the reason that there is none."""

    effective_sample_size: float
    mean_weight: float  # near 1 if the log covers what the policy would do
    ips: Interval | None = None
    clipped_ips: Interval | None = None
    snips: Interval | None = None
    dr: Interval | None = None
    reason: str | None = None


def estimate(weights: Floats, rewards: Floats, users: Ints, logged_q: Floats, policy_q: Floats) -> Estimates:
    """From one value for each impression: w, r, its user, q̂(logged item) and Σ π·q̂. Intervals are clustered by
    user."""
    effective = float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0
    if effective < SMALLEST_SAMPLE:
        reason = (
            f"the effective sample size is {effective:.1f}, under {SMALLEST_SAMPLE}: the log too "
            "seldom showed what this policy would. Collect more traffic, or explore more"
        )
        return Estimates(effective, float(weights.mean()), reason=reason)
    _, clusters = np.unique(users, return_inverse=True)
    ones = np.ones(len(weights))

    def interval(numerators: Floats, denominators: Floats = ones) -> Interval:
        by_user = np.bincount(clusters, numerators), np.bincount(clusters, denominators)
        value, error = clustered_ratio(*by_user)
        if not 0 < error < math.inf:
            return Interval(value)
        return Interval(value, value - Z_95 * error, value + Z_95 * error)

    ips = interval(weights * rewards)
    return Estimates(
        effective,
        float(weights.mean()),
        ips,
        interval(np.minimum(weights, math.sqrt(len(weights))) * rewards),
        interval(weights * rewards, weights),
        interval(policy_q + weights * (rewards - logged_q)),
        "an interval takes several users and some rewards" if ips.low is None else None,
    )
