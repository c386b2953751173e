"""How many users and days an experiment needs, at this shop's own rates."""

import math
from collections.abc import Sequence

import numpy as np

from butfor.errors import ButforError
from butfor.experiments.design import Design
from butfor.reports.experiments import Plan, PlannedComparison, Visitors
from butfor.statistics.lift import FEWEST_CONVERSIONS
from butfor.statistics.sequential import ALPHA, multiplier
from butfor.times import DAY

POWER = 0.8
_Z_POWER = 0.841621


def plan(
    design: Design,
    visitors: Visitors,
    *,
    lift: float,
    conversion: float | None = None,
    users_per_day: float | None = None,
) -> Plan:
    """What is not given of `conversion` and `users_per_day` is taken from the `visitors`."""
    design.check()
    if conversion is None:
        conversion = visitors.conversion or _buyers_among(visitors.buyers_per_day, users_per_day)

    shares, comparisons = design.shares, []
    for arm, against in design.pairs:
        if arm != "baseline":
            both = shares[arm] + shares[against]
            users = math.ceil(users_needed(conversion, lift, shares[against] / both, design.alpha) / both)
            comparisons.append(PlannedComparison(arm=arm, against=against, users=users))
    needed = max(each.users for each in comparisons)
    to_meet = math.ceil(needed / design.traffic)
    days = to_meet / users_per_day if users_per_day else _days_to_meet(to_meet, visitors.arrivals)
    days = None if days is None else days + design.horizon / DAY
    return Plan(lift=lift, conversion=conversion, users=needed, days=days, comparisons=comparisons)


def _buyers_among(buyers_per_day: float | None, users_per_day: float | None) -> float:
    """From purchases alone: the people who buy, over all who come."""
    if buyers_per_day is None:
        raise ButforError(
            "the log has no day of purchases, so there is no rate to plan by: import purchases with their times, "
            "or pass --conversion and --users-per-day"
        )
    if users_per_day is None:
        raise ButforError(
            "the log has purchases, but no visitor who converted within a closed horizon: say how many new users "
            "come with --users-per-day, or import visits too, or pass --conversion"
        )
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


def _days_to_meet(users: int, arrivals: Sequence[tuple[int, float]]) -> float | None:
    """New users come ever more slowly, as more visitors are returning ones. Past the end of the
    log, they are taken to come as they did in its last quarter."""
    if not arrivals:
        return None
    (met, span), (counts, days) = arrivals[-1], np.transpose(arrivals)
    if met >= users:
        return float(np.interp(users, counts, days))
    if not span:
        return None
    per_day = (met - float(np.interp(span * 3 / 4, days, counts))) / (span / 4)
    return span + (users - met) / per_day
