"""Sequential tests, which stay valid however often someone looks."""

import math
from collections.abc import Sequence

ALPHA = 0.05
SAMPLE_RATIO_ALPHA = 0.001  # an alarm here voids an experiment, so false ones must be rare
_PRIOR_USERS = 1000  # the strength of the Dirichlet prior, in users


def confidence_multiplier(n: float, planned: float, alpha: float = ALPHA) -> float:
    """Return the half-width of a confidence sequence after n users, in standard errors.

    This is the Gaussian-mixture bound (Robbins, 1970; Waudby-Smith and others, 2024), which is ever crossed with a
    chance of at most `alpha`. It is tuned to be tightest at n = `planned`. There it is about 3.0, against the 1.96 that
    allows only a single look.
    """
    information = n * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / planned
    grown = information + 1
    return math.sqrt(2 * grown / information * math.log(math.sqrt(grown) / alpha))


def sample_ratio_ok(counts: Sequence[int], shares: Sequence[float]) -> bool:
    """Return whether arms with these counts of users could have come from random assignment in these shares.

    False means a sample ratio mismatch. The test is the Bayes factor of a Dirichlet alternative. That is a martingale
    if the shares are right, so it ever passes 1/α with a chance of at most α (Lindon and Malek, 2022).
    """
    log_factor = math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + sum(counts))
    for count, share in zip(counts, shares, strict=True):
        prior = _PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor < -math.log(SAMPLE_RATIO_ALPHA)
