"""How many users and days an experiment needs, at this shop's own rates."""

import math

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.log.outcomes import outcomes_as_if_enrolled
from butfor.log.reader import LogReader
from butfor.reports.experiments import Plan
from butfor.settings import Settings
from butfor.statistics.lift import FEWEST_CONVERSIONS
from butfor.statistics.sequential import multiplier
from butfor.times import DAY, now

POWER = 0.8
_Z_POWER = 0.841621
SAMPLE_DAYS = 28


def plan(
    connection: Connection,
    settings: Settings,
    *,
    lift: float,
    holdout: float,
    horizon: int,
    conversion: float | None = None,
    users_per_day: float | None = None,
) -> Plan:
    """What is not given of `conversion` and `users_per_day` is taken from the log's last weeks."""
    arrivals: Ints = np.zeros(0, np.int64)
    if conversion is None or users_per_day is None:
        log = LogReader(connection, now())
        users = outcomes_as_if_enrolled(log, SAMPLE_DAYS * DAY, settings.goal_events, horizon)
        arrivals = users["enrolled_at"].to_numpy()
        closed = users.filter(pl.col("enrolled_at") + horizon <= log.until)["conversion"].to_numpy()
        if conversion is None and not closed.any():
            raise ButforError(
                "the log has no user who converted within a closed horizon, so there is no rate to "
                "plan by: import visits and purchases with times, or pass --conversion and --users-per-day"
            )
        conversion = float(closed.mean()) if conversion is None else conversion
    needed = users_needed(conversion, lift, holdout)
    days = needed / users_per_day if users_per_day else _days_to_meet(needed, arrivals)
    return Plan(lift=lift, conversion=conversion, users=needed, days=None if days is None else days + horizon / DAY)


def users_needed(conversion: float, lift: float, holdout: float) -> int:
    """How many it takes for the confidence sequence to exclude zero with probability POWER by then. Looking earlier
    only adds to that, as does a user's history."""
    treated = conversion * (1 + lift)
    if not (0 < conversion < 1 and 0 < treated < 1 and lift):
        raise ButforError(f"a conversion of {conversion:g} cannot change by --lift {lift:g}")
    pooled = holdout * conversion + (1 - holdout) * treated
    arms = (conversion, holdout), (treated, 1 - holdout)
    used = sum(max(rate * (1 - rate), pooled * (1 - pooled)) / share for rate, share in arms)
    true = sum(rate * (1 - rate) / share for rate, share in arms)
    spread = multiplier(1, 1) * math.sqrt(used) + _Z_POWER * math.sqrt(true)
    fewest = FEWEST_CONVERSIONS / (pooled * min(holdout, 1 - holdout))
    return math.ceil(max((spread / (treated - conversion)) ** 2, fewest))


def _days_to_meet(users: int, arrivals: Ints) -> float | None:
    """New users come ever more slowly, as more visitors are returning ones. Past the end of the
    log, they are taken to come as they did in its last quarter."""
    if len(arrivals) >= users:
        return float(arrivals[users - 1] - arrivals[0]) / DAY
    if len(arrivals) < 2 or not (span := float(arrivals[-1] - arrivals[0])):
        return None
    per_day = int((arrivals > arrivals[-1] - span / 4).sum()) / (span / 4 / DAY)
    return span / DAY + (users - len(arrivals)) / per_day
