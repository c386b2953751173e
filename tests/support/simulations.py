"""Experiments and samples with a known truth. Tests run a few, and the benchmarks many."""

import numpy as np

from butfor.statistics.lift import lift
from butfor.statistics.shift import Sample

CONVERSION, HOLDOUT, PLANNED = 0.03, 0.1, 100_000
SIGMA = 1.5  # of an order's log value: the top 1% of orders are a fifth of revenue
ORDERS = 1 / 0.7  # for each user who converts


def experiment(rng, users, effect=0.0):
    """Who is treated, and each user's outcome by metric. The effect scales conversion."""
    treated = rng.random(users) >= HOLDOUT
    converted = rng.random(users) < CONVERSION * (1 + effect * treated)
    count = converted * rng.geometric(1 / ORDERS, users).astype(float)
    revenue = count * rng.lognormal(3, SIGMA, users)
    return treated, {"conversion": converted.astype(float), "count": count, "revenue": revenue}


def true_lift(metric, effect):
    per_conversion = {"conversion": 1, "count": ORDERS, "revenue": ORDERS * np.exp(3 + SIGMA**2 / 2)}
    return CONVERSION * effect * per_conversion[metric]


def looks(treated, outcomes, metric, count):
    converted, nothing = outcomes["conversion"].cumsum(), np.zeros(len(treated))
    for n in np.linspace(0, len(treated), count + 1)[1:].astype(int):
        yield lift(outcomes[metric][:n], nothing[:n], treated[:n], int(converted[n - 1]), PLANNED)


def covers(interval, truth):
    return interval is None or interval.low is None or interval.low <= truth <= interval.high


def shifted(rng, rows, width, shift):
    """Two Gaussian samples, and the direction along which the second is moved."""
    direction = rng.normal(size=width)
    direction /= np.linalg.norm(direction)
    return (rng.normal(size=(rows, width)), rng.normal(size=(rows, width)) + shift * direction, direction)


def clustered(rng, users, width, first_user=0):
    """Users with very unequal numbers of rows, which are much alike."""
    owners = np.repeat(np.arange(users), np.minimum(rng.zipf(1.7, users), 60))
    rows = rng.normal(size=(users, width))[owners] + 0.3 * rng.normal(size=(len(owners), width))
    return Sample(rows, owners + first_user)
