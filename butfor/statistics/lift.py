"""The difference that an arm makes to a per-user outcome, with a confidence sequence."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.statistics.sequential import ALPHA, multiplier

LiftVerdict = Literal["better", "worse", "inconclusive"]
FEWEST_CONVERSIONS = 25

_ALL_ALIKE = "all users did the same"
_UNBOUNDED = "the other arm's mean cannot be told from zero, so the ratio has no bounds"


@dataclass(frozen=True)
class Interval:
    """An estimate, and its bounds where they can be given."""

    estimate: float
    low: float | None = None
    high: float | None = None

    def times(self, factor: float) -> "Interval":
        """Scaled by a positive factor."""
        low, high = (None if end is None else end * factor for end in (self.low, self.high))
        return Interval(self.estimate * factor, low, high)


@dataclass(frozen=True)
class Lift:
    """One arm's difference from another in one metric, and the verdict on it."""

    verdict: LiftVerdict = "inconclusive"
    absolute: Interval | None = None
    relative: Interval | None = None
    reason: str | None = None  # why something above is missing
    variance_removed: float = 0.0  # the share that users' earlier outcomes explained


def cap(outcomes: Floats) -> float:
    """The size past which one user's outcome counts no further, chosen blind to arm.

    It cuts the largest √m/3 of m non-zero outcomes: always the very largest, which could else drown
    any effect, and an ever smaller share, so that the bias fades as users come.
    """
    sizes = np.abs(outcomes[outcomes != 0])
    if len(sizes) < 2:
        return float(sizes.max(initial=0))
    place = len(sizes) - 1 - math.ceil(math.sqrt(len(sizes)) / 3)
    return float(np.partition(sizes, place)[place])


def lift(
    outcomes: Floats, earlier: Floats, treated: Bools, converted: int, planned: float, alpha: float = ALPHA
) -> Lift:
    """Compare the `treated` users' outcomes with the others'. `earlier` is each user's outcome before enrolment,
    `converted` counts both arms, and the interval is tightest at `planned` users. It is ever wrong with a chance
    of at most `alpha`."""
    n, n_treated = len(outcomes), int(treated.sum())
    sizes = n_treated, n - n_treated
    if not min(sizes):
        return Lift(reason="an arm has no users whose horizon has closed")
    if not converted or not outcomes.any():
        return Lift(reason="no goal event has a value" if converted else "no user has converted")

    outcomes, adjusted = capped_and_adjusted(outcomes, earlier)
    arms = adjusted[treated], adjusted[~treated]
    means = [float(arm.mean()) for arm in arms]
    difference = means[0] - means[1]
    ratio = difference / means[1] if means[1] > 0 and outcomes[~treated].any() else None

    # The smaller arm needs enough conversions, real or due at the pooled rate. Either alone would
    # hide an arm that has stopped selling: the first if it is the smaller, the second if not.
    smaller = treated if sizes[0] < sizes[1] else ~treated
    expected = max(min(sizes) * converted / n, int(np.count_nonzero(smaller & (outcomes != 0))))
    pooled = float(adjusted.var())
    if expected < FEWEST_CONVERSIONS or not pooled:
        needs = f"the smaller arm needs {FEWEST_CONVERSIONS} conversions"
        why = f"too early: {needs}, and has about {expected:.0f}" if pooled else _ALL_ALIKE
        relative = None if ratio is None else Interval(ratio)
        return Lift("inconclusive", Interval(difference), relative, why)

    # A small arm that has not met its big spenders yet understates its own variance.
    variances = [max(float(arm.var()), pooled) / len(arm) for arm in arms]
    z = multiplier(n, planned, alpha)
    margin = z * math.sqrt(sum(variances))
    explained = max(float(outcomes.var()) - pooled, 0)
    relative = None if ratio is None else _fieller(means, variances, explained / n, z)
    bounded = relative is not None and relative.high is not None
    return Lift(
        "better" if difference > margin else "worse" if difference < -margin else "inconclusive",
        Interval(difference, difference - margin, difference + margin),
        relative,
        None if bounded else _UNBOUNDED,
        explained / (explained + pooled),
    )


def capped_and_adjusted(outcomes: Floats, earlier: Floats) -> tuple[Floats, Floats]:
    """The two steps from what users did to what is compared."""
    capped, earlier = (np.clip(x, -(limit := cap(x)), limit) for x in (outcomes, earlier))
    return capped, _without_what_was_predictable(capped, earlier)


def _without_what_was_predictable(outcomes: Floats, earlier: Floats) -> Floats:
    """CUPED (Deng and others, 2013), with one slope for both arms."""
    centred = earlier - earlier.mean()
    spread = centred @ centred
    return outcomes - (centred @ outcomes / spread) * centred if spread > 0 else outcomes


def _fieller(means: list[float], variances: list[float], shared: float, z: float) -> Interval:
    """The ratios R, less 1, for which (m₀ − R·m₁)² ≤ z²(v₀ + R²v₁ + (1 − R)²·shared).
    `shared` is the variance of the error that CUPED leaves in both means alike."""
    a = means[1] ** 2 - z**2 * (variances[1] + shared)
    b = means[0] * means[1] - z**2 * shared
    c = means[0] ** 2 - z**2 * (variances[0] + shared)
    estimate = means[0] / means[1] - 1
    if a <= 0:
        return Interval(estimate)
    root = math.sqrt(max(b**2 - a * c, 0))
    return Interval(estimate, (b - root) / a - 1, (b + root) / a - 1)
