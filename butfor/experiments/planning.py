"""How many users and days an experiment needs, at this shop's own rates."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.arrays import Ints
from butfor.errors import ButforError
from butfor.experiments.design import Design
from butfor.log.cohorts import read_cohort_as_if, read_end_of_sales, read_sales
from butfor.log.reader import LogReader
from butfor.reports.experiments import Plan, PlannedComparison
from butfor.settings import Settings
from butfor.statistics.lift import FEWEST_CONVERSIONS
from butfor.statistics.sequential import ALPHA, multiplier
from butfor.times import DAY, now

POWER = 0.8
_Z_POWER = 0.841621
SAMPLE_DAYS = 28


def plan(
    connection: Connection,
    settings: Settings,
    design: Design,
    *,
    lift: float,
    conversion: float | None = None,
    users_per_day: float | None = None,
) -> Plan:
    """What is not given of `conversion` and `users_per_day` is taken from the log's last weeks."""
    design.check()
    arrivals: Ints = np.zeros(0, np.int64)
    if conversion is None or users_per_day is None:
        log = LogReader(connection, now())
        arrivals, of_visitors = _visitors(log, settings.goal_events, design.horizon)
        if conversion is None:
            conversion = of_visitors or _buyers_among(log, settings.goal_events, users_per_day)

    shares, comparisons = design.shares, []
    for arm, against in design.pairs:
        if arm != "baseline":
            both = shares[arm] + shares[against]
            users = math.ceil(users_needed(conversion, lift, shares[against] / both, design.alpha) / both)
            comparisons.append(PlannedComparison(arm=arm, against=against, users=users))
    needed = max(each.users for each in comparisons)
    visitors = math.ceil(needed / design.traffic)
    days = visitors / users_per_day if users_per_day else _days_to_meet(visitors, arrivals)
    days = None if days is None else days + design.horizon / DAY
    return Plan(lift=lift, conversion=conversion, users=needed, days=days, comparisons=comparisons)


def _visitors(log: LogReader, goal_events: Sequence[str], horizon: int) -> tuple[Ints, float]:
    """When each came first, and the share that converted, or 0 if the log cannot tell."""
    cohort, end = read_cohort_as_if(log, SAMPLE_DAYS * DAY, goal_events, horizon)
    sales = read_sales(log, goal_events, end - SAMPLE_DAYS * DAY - horizon).with_columns(attributed=False)
    people = cohort.outcomes(sales, horizon)
    closed = people.filter(pl.col("enrolled_at") + horizon <= end)
    arrivals = (people if end == log.until else closed)["enrolled_at"].to_numpy()
    return arrivals, float(closed["conversion"].sum()) / max(closed.height, 1)


def _buyers_among(log: LogReader, goal_events: Sequence[str], users_per_day: float | None) -> float:
    """From purchases alone: the people who bought in the log's last weeks, over all who came in that time."""
    last = read_end_of_sales(log, goal_events)
    sales = read_sales(log, goal_events, since := last - SAMPLE_DAYS * DAY)
    sales = log.as_people(sales.filter(pl.col("timestamp").is_between(since, last), pl.col("value").fill_null(0) >= 0))
    days = (last - int(sales["timestamp"].to_numpy().min(initial=last))) / DAY
    if days < 1:
        raise ButforError(
            "the log has no day of purchases, so there is no rate to plan by: import purchases with their times, "
            "or pass --conversion and --users-per-day"
        )
    if users_per_day is None:
        raise ButforError(
            "the log has purchases, but no visitor who converted within a closed horizon: say how many new users "
            "come with --users-per-day, or import visits too, or pass --conversion"
        )
    buyers_per_day = sales["user_id"].n_unique() / days
    if buyers_per_day >= users_per_day:
        raise ButforError(f"the log has {buyers_per_day:,.0f} new buyers a day, so --users-per-day must be more")
    return buyers_per_day / users_per_day


def users_needed(conversion: float, lift: float, holdout: float, alpha: float = ALPHA) -> int:
    """How many it takes, in two arms of which the second has this share, for the confidence sequence to exclude zero
    with probability POWER by then. Looking earlier only adds to that, as does a user's history."""
    treated = conversion * (1 + lift)
    if not (0 < conversion < 1 and 0 < treated < 1 and lift):
        raise ButforError(f"a conversion of {conversion:g} cannot change by --lift {lift:g}")
    pooled = holdout * conversion + (1 - holdout) * treated
    arms = (conversion, holdout), (treated, 1 - holdout)
    used = sum(max(rate * (1 - rate), pooled * (1 - pooled)) / share for rate, share in arms)
    true = sum(rate * (1 - rate) / share for rate, share in arms)
    spread = multiplier(1, 1, alpha) * math.sqrt(used) + _Z_POWER * math.sqrt(true)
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
