"""The head: a small ridge-logistic regression that weighs the signals.

    logit = Σ weight · signal  +  intercept  +  offset

The ridge pulls each weight towards a *prior* weight, not towards 0, and an infinite ridge leaves it there. While it is
fitted, the logit also has intercepts for sources and placements, which are left out when serving.

A few hundred rows cannot pick one ridge, or one variant of a signal. So every choice is fitted, and each counts by how
well it predicts rows that it did not see. With many rows the best choice takes all.

Noise in a weight hardly shows in a mean loss, but a list is an argmax, and finds it. So between the organic score and
the vectors, whichever has more behind it is joined by the other only if that gains more than one standard error. To
replace the organic order, a fit has to gain more the weaker its ridge is.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from butfor.arrays import Floats
from butfor.model.blend import Blend
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import HISTORY_SIGNALS, ORGANIC_SCORE
from butfor_trainer.data.dataset import SHORTLISTED, TRIAL, WITHIN_CANDIDATES, Impressions
from butfor_trainer.fitting.folding import trimmed_sum
from butfor_trainer.fitting.logistic import fit_logistic, log_losses
from butfor_trainer.methods.task import MIN_OF_EACH_OUTCOME
from butfor_trainer.signals.sources import Signal

RIDGES = (10.0, 100.0, 1000.0)  # on standardised signals
# How many standard errors a fit with each ridge has to gain before it may replace the organic order. A weak ridge gains
# by luck as often as a strong one, but then moves the lists much further. In a simulated market with 40 rewards, a
# lucky fit with the weakest lost up to a quarter of the clicks.
NEEDED_GAINS = {np.inf: 1, 1000.0: 1, 100.0: 2, 10.0: 3}
TALLY_RIDGE_FACTOR = 10  # for counts and rates, which mostly repeat CausE's biases
HARMLESS_RIDGE = 1.0  # on what cannot spoil the organic order: its own slope, and the users' levels
SOURCE_RIDGE = 0.1
PLACEMENT_RIDGE = 1.0
INTERCEPT_RIDGE = 1e-3
# A signal that barely varies in the rows must not be scaled up without limit, since a newcomer's lies far outside them.
MIN_DEVIATION = 0.05
MIN_TALLY_DEVIATION = 0.3
MIN_ORGANIC_SLOPE = 0.02  # where the organic score ranks alone; rewards that ignore it give no reason to reverse it
MIN_LIKELIHOOD_SHARE = 0.05  # of the best choice's; the signals of a less likely one are not worth building
MAX_PLACEMENTS = 12  # the busiest get intercepts

PriorWeights = Mapping[str, float]  # by signal, until the evidence says otherwise; 0 for those that are left out


@dataclass(frozen=True)
class ScoredRows:
    """Impressions with each signal's value for them, from signals that were built without the rows' own pairs.

    A signal is one score for a user and an item, such as CausE's. The variants of one signal are named
    `signal/variant`.
    """

    rows: Impressions
    signals: Mapping[str, Floats]

    @classmethod
    def score(cls, rows: Impressions, signals: Iterable[Signal]) -> Self:
        """Score the rows by each of the signals, keeping no signal's tables."""
        users = rows.user_when_shown
        return cls(rows, {name: tables.logits(users, rows.item) for name, tables in signals})

    def __getitem__(self, which: slice) -> Self:
        return type(self)(self.rows[which], {name: values[which] for name, values in self.signals.items()})

    def with_signals(self, signals: Mapping[str, Floats]) -> Self:
        """Return these rows with more signals, given each one's values by its name."""
        return replace(self, signals={**self.signals, **signals})

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        """Concatenate the scored rows of several folds, which all have the same signals."""
        signals = {}
        for name in folds[0].signals:
            signals[name] = np.concatenate([fold.signals[name] for fold in folds])
        return cls(Impressions.joined(*(fold.rows for fold in folds)), signals)


@dataclass(frozen=True)
class Head:
    """A weight for each signal and an intercept, which together turn the signals into a logit.

    A signal is one score for a user and an item, such as CausE's or the item's popularity.
    """

    weights: Mapping[str, float]  # on the signals as they are, not standardised
    intercept: float
    influence: Mapping[str, float] = field(default_factory=dict)  # on the logit, of one standard deviation of a signal
    means: Mapping[str, float] = field(default_factory=dict)  # of each signal, in the rows that were fitted
    organic_order: bool = False  # nothing but the organic score tells one item from another

    @classmethod
    def fit(cls, evidence: ScoredRows, prior: PriorWeights, validation: ScoredRows | None = None) -> "Head":
        """Regress the evidence's rewards on its signals, shrinking the weights towards the prior ones.

        The signals that come from the user's history stay at their prior weights unless they clearly add something.
        Validation rows help to choose among the fits, and are never fitted.
        """
        regression = _Regression(evidence, validation)
        is_from_history = np.isin(regression.names, HISTORY_SIGNALS)
        simplest_first = [regression.ridge_factors]
        if is_from_history.any():
            simplest_first.insert(0, np.where(is_from_history, np.inf, regression.ridge_factors))
        fits = []
        for ridge_factors in simplest_first:
            fits.append(regression.average_fits(prior, [ridge * ridge_factors for ridge in RIDGES]))
        return regression.to_head(_first_good_enough(fits).coefficients)

    @classmethod
    def fit_around_organic(
        cls,
        evidence: ScoredRows,
        fallback: PriorWeights,
        validation: ScoredRows | None = None,
        *,
        proven: PriorWeights | None = None,
    ) -> "Head":
        """Regress the evidence's rewards on its signals, keeping the organic order unless another is clearly better.

        The organic order is that of the organic score alone, which predicts what a person does next with no
        recommendation. `fallback` has the prior weights to use if the organic score proves a false guide. Only signals
        that are named `user_…` may differ between users in their mean. Validation rows help to choose among the fits,
        and are never fitted. `proven` has weights that far more rows than these have shown to beat the organic order.
        They then take its place, and are kept unless the evidence clearly prefers others.
        """
        regression = _Regression(evidence, validation)
        is_level = np.array([name.startswith("user_") for name in regression.names])
        is_organic = np.isin(regression.names, ORGANIC_SCORE)
        only_in_proven = np.isin(regression.names, list(proven or ())) & ~is_organic

        def fit_with(prior: PriorWeights, ridge: float) -> _Fit:
            ridges = np.where(is_level, HARMLESS_RIDGE, ridge * regression.ridge_factors)
            if prior is not proven:  # among the proven weights, the organic score's slope changes the order
                ridges[is_organic] = HARMLESS_RIDGE
                ridges[only_in_proven] = np.inf
            return regression.average_fits(prior, [ridges])

        organic_alone = {ORGANIC_SCORE: 1.0}
        organic_fit = fit_with(organic_alone, np.inf)
        simplest_first = [(organic_fit, np.inf)]  # each fit with its ridge
        for ridge in reversed(RIDGES):
            simplest_first += [(fit_with(prior, ridge), ridge) for prior in (organic_alone, fallback)]
        if proven:
            most_shrunk, *less_shrunk = ((fit_with(proven, ridge), ridge) for ridge in reversed(RIDGES))
            simplest_first = [most_shrunk, *simplest_first, *less_shrunk]

        (incumbent, _), *challengers = simplest_first
        admitted = [incumbent]
        admitted += [fit for fit, ridge in challengers if fit.beats(incumbent, standard_errors=NEEDED_GAINS[ridge])]
        chosen = _first_good_enough(admitted)
        coefficients = chosen.coefficients
        organic_order = chosen is organic_fit
        if organic_order:
            column = regression.names.index(ORGANIC_SCORE)
            coefficients[column] = max(coefficients[column], MIN_ORGANIC_SLOPE / regression.scales[column])
        return replace(regression.to_head(coefficients), organic_order=organic_order)

    @property
    def blend(self) -> Blend:
        """The part of the logit that depends on the user's history, which is worked out on each request.

        It is 0 on average, so the tables from `fold` alone give a typical score.
        """
        weights = {name: self.weights[name] for name in HISTORY_SIGNALS if name in self.weights}
        mean = sum(weight * self.means.get(name, 0) for name, weight in weights.items())
        return Blend(vectors=not self.organic_order, signals=weights, intercept=-mean)

    def fold(self, signals: Iterable[Signal]) -> EmbeddingTables:
        """Return one narrow pair of tables whose score is the weighted sum of these signals, plus the intercept.

        That is the whole logit but for the history's part, which is `blend`.
        """
        parts = [(self.weights.get(name, 0), tables) for name, tables in signals]
        folded = trimmed_sum(parts, self.intercept - self.blend.intercept)
        folded.items[-1] = folded.items[:-1].mean(axis=0)  # an unknown item is new, which is not the same as unloved
        return folded


class _Fit(NamedTuple):
    """One fit of the regression, or an average of several."""

    coefficients: Floats  # for each of the regression's inputs
    held_out_losses: Floats  # each evidence row's leave-one-out loss, followed by each validation row's loss

    def beats(self, other: "_Fit", *, standard_errors: float) -> bool:
        """Return whether this fit's total held-out loss is lower than the other's by over so many standard errors."""
        gains = other.held_out_losses - self.held_out_losses
        return bool(gains.sum() > standard_errors * gains.std() * len(gains) ** 0.5)


def _first_good_enough(fits: Sequence[_Fit]) -> _Fit:
    """Return the first fit whose total held-out loss is within one standard error of the best."""
    best = min(fits, key=lambda fit: fit.held_out_losses.sum())
    return next(fit for fit in fits if not best.beats(fit, standard_errors=1))


class _Regression:
    """The regression of some evidence's rewards, ready to be fitted with any prior and ridges.

    Its inputs are the standardised signals, then indicators of sources and of placements, and last a constant.
    """

    def __init__(self, evidence: ScoredRows, validation: ScoredRows | None) -> None:
        self.names = list(evidence.signals)
        values = np.column_stack(list(evidence.signals.values()))
        self._means = values.mean(axis=0)
        self._deviations = values.std(axis=0)
        is_tally = np.array([name.startswith(("user_", "item_")) for name in self.names])
        self.ridge_factors = np.where(is_tally, TALLY_RIDGE_FACTOR, 1)
        self.scales = 1 / np.maximum(self._deviations, np.where(is_tally, MIN_TALLY_DEVIATION, MIN_DEVIATION))
        self._variant_columns: dict[str, list[int]] = defaultdict(list)  # by signal
        for column, name in enumerate(self.names):
            self._variant_columns[name.partition("/")[0]].append(column)

        self._rows = evidence.rows
        self._sources = _sources_with_own_level(self._rows)
        placements, counts = np.unique(self._rows.placement, return_counts=True)
        busiest = np.argsort(-counts, kind="stable")[:MAX_PLACEMENTS]
        self._placements = placements[busiest]
        self._placement_shares = counts[busiest] / len(self._rows)

        self._inputs = self._inputs_for(evidence)
        self._validation = (validation.rows, self._inputs_for(validation)) if validation else None

    def average_fits(self, prior: PriorWeights, ridge_choices: Sequence[Floats]) -> _Fit:
        """Fit each choice of ridges with each choice of variants, and average the fits by their held-out likelihood.

        A choice of ridges has one for each signal, and an infinite one leaves its signal at the prior weight.
        """
        prior_weights = [prior.get(name, 0) for name in self.names]
        start = np.zeros(self._inputs.shape[1])
        start[: len(self.names)] = prior_weights / self.scales
        start[-1] = np.dot(prior_weights, self._means)

        fits = []
        for ridges in ridge_choices:
            free_signals = [columns for columns in self._variant_columns.values() if np.isfinite(ridges[columns[0]])]
            for one_variant_of_each in product(*free_signals):
                fits.append(self._fit(start, list(one_variant_of_each), ridges))

        losses = [fit.held_out_losses for fit in fits]
        totals = np.sum(losses, axis=1)
        likelihoods = np.exp(totals.min() - totals)
        likelihoods *= likelihoods >= MIN_LIKELIHOOD_SHARE
        return _Fit(
            coefficients=np.average([fit.coefficients for fit in fits], axis=0, weights=likelihoods),
            held_out_losses=np.average(losses, axis=0, weights=likelihoods),
        )

    def to_head(self, coefficients: Floats) -> Head:
        """Turn the coefficients of the inputs into a head, which weighs the signals as they are."""
        weights = coefficients[: len(self.names)] * self.scales
        influence = {}
        for signal, columns in self._variant_columns.items():
            influence[signal] = round(float(weights[columns] @ self._deviations[columns]), 4)
        return Head(
            weights={name: float(weight) for name, weight in zip(self.names, weights, strict=True) if weight},
            intercept=float(coefficients[-1] - weights @ self._means),
            influence=influence,
            means=dict(zip(self.names, self._means.tolist(), strict=True)),
        )

    def _fit(self, start: Floats, signal_columns: list[int], ridges: Floats) -> _Fit:
        """Fit these signals' coefficients and all the intercepts, leaving the other coefficients at `start`."""
        intercept_ridges = [SOURCE_RIDGE] * len(self._sources)
        intercept_ridges += [PLACEMENT_RIDGE] * len(self._placements)
        intercept_ridges += [INTERCEPT_RIDGE]
        columns = [*signal_columns, *range(len(self.names), len(start))]
        change, losses = fit_logistic(
            self._inputs[:, columns],
            self._rows.reward,
            offsets=self._inputs @ start + self._rows.offset,
            ridge=np.append(ridges[signal_columns], intercept_ridges),
        )
        coefficients = start.copy()
        coefficients[columns] += change
        if self._validation:
            rows, inputs = self._validation
            losses = np.append(losses, log_losses(inputs @ coefficients + rows.offset, rows.reward))
        return _Fit(coefficients, losses)

    def _inputs_for(self, scored: ScoredRows) -> Floats:
        signals = np.column_stack([scored.signals[name] for name in self.names])
        standardised = (signals - self._means) * self.scales
        sources = scored.rows.source[:, None] == self._sources
        # Centred, so that the intercept that serves is that of the average placement.
        placements = (scored.rows.placement[:, None] == self._placements) - self._placement_shares
        return np.column_stack([standardised, sources, placements, np.ones(len(standardised))])


def _sources_with_own_level(rows: Impressions) -> list[int]:
    """Return the sources whose rows get an intercept of their own, and so do not set the intercept that serves.

    A shortlist's draws and trials always do. Another system chose a request's `candidates`, so draws among those do
    too, if the remaining rows can set the level without them.
    """
    always = [SHORTLISTED, TRIAL]
    remaining = rows.reward[~np.isin(rows.source, [*always, WITHIN_CANDIDATES])]
    if min(remaining.sum(), (~remaining).sum()) >= MIN_OF_EACH_OUTCOME:
        return [*always, WITHIN_CANDIDATES]
    return always
