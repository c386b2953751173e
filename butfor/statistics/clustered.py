"""Standard errors for rows that are independent between users, but not within one user."""

import math

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.statistics.lift import Interval

Z_95 = 1.959964  # the standard errors on each side of a 95% interval


def clustered_ratio(numerators: Floats, denominators: Floats) -> tuple[float, float]:
    """Return the ratio Σ numerators / Σ denominators, and its standard error by the delta method.

    Each array has one sum for each user. With fewer than two users, the error is infinite.
    """
    user_count = len(numerators)
    total = denominators.sum()
    ratio = float(numerators.sum() / total)
    if user_count < 2:
        return ratio, math.inf
    residuals = numerators - ratio * denominators
    return ratio, float(math.sqrt(user_count / (user_count - 1) * (residuals @ residuals)) / total)


def clustered_mean(values: Floats, users: Ints) -> tuple[float, float]:
    """Return the mean of the rows' values, and its standard error clustered by each row's user."""
    _, clusters = np.unique(users, return_inverse=True)
    return clustered_ratio(np.bincount(clusters, values), np.bincount(clusters).astype(float))


def clustered_interval(values: Floats, users: Ints, denominators: Floats | None = None) -> Interval:
    """Return the mean of the rows' values, with its 95% interval clustered by each row's user.

    Given the rows' `denominators`, it is Σ values / Σ denominators instead. It has no bounds if there is only one user,
    or nothing varies.
    """
    _, clusters = np.unique(users, return_inverse=True)
    ratio, error = clustered_ratio(np.bincount(clusters, values), np.bincount(clusters, denominators))
    if not 0 < error < math.inf:
        return Interval(ratio)
    return Interval(ratio, ratio - Z_95 * error, ratio + Z_95 * error)
