"""Tests that stay valid however often someone looks."""

import math
from collections.abc import Sequence

ALPHA = 0.05
SAMPLE_RATIO_ALPHA = 0.001  # an alarm here voids an experiment, so false ones must be rare
_PRIOR_USERS = 1000


def multiplier(n: float, planned: float, alpha: float = ALPHA) -> float:
    """How many standard errors wide a confidence sequence is, each way, after n users.

    The Gaussian-mixture bound (Robbins, 1970; Waudby-Smith and others, 2024), tightest at
    n = planned, where it is about 3.0 against the 1.96 that allows a single look.
    """
    information = n * (-2 * math.log(alpha) + math.log(1 - 2 * math.log(alpha))) / planned
    grown = information + 1
    return math.sqrt(2 * grown / information * math.log(math.sqrt(grown) / alpha))


def sample_ratio_ok(counts: Sequence[int], shares: Sequence[float]) -> bool:
    """Whether arms of these sizes could have come from these shares.

    The Bayes factor of a Dirichlet alternative is a martingale if the shares are right, so it ever
    passes 1/α with a chance of at most α (Lindon and Malek, 2022).
    """
    log_factor = math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + sum(counts))
    for count, share in zip(counts, shares, strict=True):
        prior = _PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return log_factor < -math.log(SAMPLE_RATIO_ALPHA)
