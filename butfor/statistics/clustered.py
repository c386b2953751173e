"""Standard errors for rows that are independent only between users."""

import math

import numpy as np

from butfor.arrays import Floats, Ints

Z_95 = 1.959964


def clustered_ratio(numerators: Floats, denominators: Floats) -> tuple[float, float]:
    """Σ numerators / Σ denominators and its delta-method error, from one sum of each per user."""
    users, total = len(numerators), denominators.sum()
    ratio = float(numerators.sum() / total)
    if users < 2:
        return ratio, math.inf
    residuals = numerators - ratio * denominators
    return ratio, float(math.sqrt(users / (users - 1) * (residuals @ residuals)) / total)


def clustered_mean(values: Floats, users: Ints) -> tuple[float, float]:
    """The mean of one value for each row, and its standard error."""
    _, clusters = np.unique(users, return_inverse=True)
    return clustered_ratio(np.bincount(clusters, values), np.bincount(clusters).astype(float))
