"""What one policy's whole lists earn beyond another's, from a log in which each list was drawn among a few.

For a request, R is the list that the logged policy ranked, T is the target policy's, and S is the one that was shown.
p(L) is the chance that L was drawn, and y is all that the person then bought. q̂(L) is a model's figure for what L adds
to y, and b̂ is any guess at the rest of y that does not depend on the draw. With the surprise e = y − b̂ − q̂(S), the
difference that T makes is

    0                                                   if T = R
    q̂(T) − q̂(R) + (1[S=T]/p(T) − 1[S=R]/p(R))·e         if T could have been drawn
    q̂(T) − q̂(R)                                         otherwise

The second is the doubly robust estimator of Dudík, Langford and Li (2011). It is unbiased however wrong q̂ is, since p
is exact. The third is only as good as q̂, so nothing that holds it gets an interval.

The draws can test q̂ all the same. z = q̂(S) − Σ p(L)·q̂(L) is pure chance, so the slope of y on z, which is
1 + Σ z·e / Σ z², is the share of the differences that q̂ predicts between the possible lists that came true.

A sale may follow several lists, and is then in the y of each. That does not count it twice. Each list has a draw of its
own, so what the others caused falls on T and on R alike, and cancels. Dividing the sale among them would understate
every difference. So a difference is that of changing one list while the person's others stay as they were served.
"""

from dataclasses import dataclass

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.statistics.clustered import clustered_interval
from butfor.statistics.lift import Interval
from butfor.statistics.offpolicy import SMALLEST_SAMPLE, effective_size

FEWEST_SALES = 20  # to be expected after the trials; with fewer, an interval is too narrow


@dataclass(frozen=True, kw_only=True)
class ListDraws:
    """Logged requests, with one value for each in every array. The module's docstring explains the symbols."""

    people: Ints
    placements: Ints
    outcomes: Floats  # y
    is_same: Bools  # T = R
    shows_target: Bools  # S = T
    shows_ranked: Bools  # S = R
    target_chance: Floats  # p(T), which is 0 if it could not have been drawn
    ranked_chance: Floats  # p(R)
    predicted_gain: Floats  # q̂(T) − q̂(R)
    shown_worth: Floats  # q̂(S)
    expected_worth: Floats  # Σ p(L)·q̂(L)


@dataclass(frozen=True, kw_only=True)
class ListEstimates:
    """The mean difference that a target's list makes to a request, in the parts that are known in different ways."""

    supported_share: float  # of the requests: T could have been drawn
    effective_sample_size: float  # of the draws that showed T, or of those that showed R in its place if they are fewer
    # Every request is in one of these three shares.
    same_share: float
    measured_share: float
    modelled_share: float
    measured: Interval | None  # over its share of the requests; None if that is empty
    modelled: float | None  # likewise, and None if there is no model
    difference: Interval | None  # over all requests; it has bounds only if no share is modelled
    realised: Interval | None  # the share of the model's predicted differences that came true in trials


def estimate_lists(draws: ListDraws, *, has_model: bool) -> ListEstimates:
    """Estimate what the target's lists earn beyond the ranked ones, with 95% intervals clustered by person.

    There must be at least one request. Without a model, every worth must be 0. If too few trials showed the target's
    list, no request counts as measured.
    """
    is_supported = draws.target_chance > 0
    could_be_tried = is_supported & ~draws.is_same & (draws.ranked_chance > 0)
    target_weights = _inverse_chances(could_be_tried & draws.shows_target, draws.target_chance)
    ranked_weights = _inverse_chances(could_be_tried & draws.shows_ranked, draws.ranked_chance)
    sample_size = min(effective_size(target_weights), effective_size(ranked_weights))
    is_measured = could_be_tried & _is_enough(sample_size, draws.outcomes[could_be_tried])
    is_modelled = ~draws.is_same & ~is_measured

    surprises = _surprises(draws)
    differences = draws.predicted_gain + is_measured * (target_weights - ranked_weights) * surprises
    difference: Interval | None = None
    if not is_modelled.any():
        difference = clustered_interval(differences, draws.people)
    elif has_model:
        difference = Interval(float(differences.mean()))

    return ListEstimates(
        supported_share=float(is_supported.mean()),
        effective_sample_size=sample_size,
        same_share=float(draws.is_same.mean()),
        measured_share=float(is_measured.mean()),
        modelled_share=float(is_modelled.mean()),
        measured=clustered_interval(differences[is_measured], draws.people[is_measured]) if is_measured.any() else None,
        modelled=float(differences[is_modelled].mean()) if has_model and is_modelled.any() else None,
        difference=difference,
        realised=_realised_share(draws, surprises),
    )


def _inverse_chances(was_drawn: Bools, chances: Floats) -> Floats:
    """Return 1 / chance where a list was drawn, and 0 elsewhere."""
    weights: Floats = np.divide(1, chances, out=np.zeros(len(chances)), where=was_drawn)
    return weights


def _is_enough(trials: float, outcomes: Floats) -> bool:
    """Return whether so many trials, among requests that have these outcomes, give an interval that can be trusted.

    It goes by the sales to be expected after the trials, since going by those that came would favour lucky trials.
    """
    return trials >= SMALLEST_SAMPLE and bool(trials * np.mean(outcomes > 0) >= FEWEST_SALES)


def _surprises(draws: ListDraws) -> Floats:
    """Return e for each request, where b̂ is the mean of y − q̂(S) over the other people's requests at its placement."""
    unexplained = draws.outcomes - draws.shown_worth
    _, placement = np.unique(draws.placements, return_inverse=True)
    _, person = np.unique(draws.people, return_inverse=True)
    _, person_there = np.unique(person * (placement.max() + 1) + placement, return_inverse=True)

    def sums_of_others(values: Floats) -> Floats:
        return np.bincount(placement, values)[placement] - np.bincount(person_there, values)[person_there]

    surprises: Floats = unexplained - sums_of_others(unexplained) / sums_of_others(np.ones(len(person))).clip(min=1)
    return surprises


def _realised_share(draws: ListDraws, surprises: Floats) -> Interval | None:
    """Estimate what share of the gains that the model forecast for trials came true, or None with too few trials.

    It is the slope of the outcome on z, the forecast for the shown list less its mean over the possible lists.
    """
    luck = draws.shown_worth - draws.expected_worth  # z
    could_differ = ~np.isclose(luck, 0)
    # The slope weighs each request by z², so a few trials of dear items can be most of the sample.
    if not _is_enough(effective_size(np.abs(luck[could_differ & ~draws.shows_ranked])), draws.outcomes[could_differ]):
        return None
    return clustered_interval(luck * (luck + surprises), draws.people, luck**2)
