"""The head: a small ridge-logistic regression that weighs the signals.

A few hundred rows cannot pick one ridge or one variant of a signal. So every choice is fitted, and
each counts by how well it predicts rows that it did not see; with many rows the best takes all.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from butfor.arrays import Floats
from butfor.model.scorer import Scorer
from butfor_trainer.data.dataset import WITHIN_CANDIDATES, Impressions
from butfor_trainer.fitting.folding import trimmed, weighted_sum
from butfor_trainer.fitting.logistic import log_losses, regress
from butfor_trainer.methods.task import ENOUGH_OF_EACH

RIDGES = (10.0, 100.0, 1000.0)  # on standardised signals
TALLY_DOUBT = 10  # times the ridge, for counts and rates: they mostly repeat the base's biases
SMALLEST_SHARE = 0.05  # of the best choice's, below which one is not worth building


@dataclass(frozen=True)
class Scored:
    """Rows, and each signal's value for them, built without the row's own pair.
    The variants of a signal are named `signal/variant`."""

    rows: Impressions
    signals: Mapping[str, Floats]

    @classmethod
    def by(cls, scorers: Mapping[str, Scorer], rows: Impressions) -> Self:
        """Score the rows by each signal."""
        return cls(rows, {name: s.logits(rows.user, rows.item) for name, s in scorers.items()})

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """The folds together."""
        signals = {n: np.concatenate([part.signals[n] for part in parts]) for n in parts[0].signals}
        return cls(Impressions.joined(*(part.rows for part in parts)), signals)


@dataclass(frozen=True)
class Head:
    """A weight for each signal, and an intercept."""

    weights: Mapping[str, float]  # on the signals as they are
    intercept: float
    influence: Mapping[str, float]  # the change in logit for one standard deviation of each

    @classmethod
    def fit(cls, evidence: Scored, start: str, validation: Scored | None = None) -> Self:
        """Regress the rewards on the signals. The signal `start` has weight 1 and the others 0, until the evidence
        says otherwise."""
        design = _Design(evidence, start)
        fitted = _averaged_fit(design, evidence, validation)
        slopes = fitted[:-2] * design.scales
        weights = slopes + [name == start for name in design.names]
        return cls(
            {name: float(weight) for name, weight in zip(design.names, weights, strict=True) if weight},
            float(fitted[-1] - slopes @ design.means),
            {
                name: round(float(weights[columns] @ design.spreads[columns]), 4)
                for name, columns in design.variants.items()
            },
        )

    def folded(self, signals: Mapping[str, Scorer]) -> Scorer:
        """The weighted signals as one scorer."""
        parts = ((self.weights.get(name, 0), scorer) for name, scorer in signals.items())
        scorer = trimmed(weighted_sum(parts, self.intercept))
        scorer.items[-1] = scorer.items[:-1].mean(axis=0)  # new, which is not the same as unloved
        return scorer


class _Design:
    """Turns scored rows into a regression's inputs: the standardised signals, then two columns of intercepts."""

    def __init__(self, evidence: Scored, start: str) -> None:
        self.names, self._start = list(evidence.signals), start
        values = np.column_stack(list(evidence.signals.values()))
        self.means, self.spreads = values.mean(axis=0), values.std(axis=0)
        self.is_tally = np.array([name.startswith(("user_", "item_")) for name in self.names])
        # A signal that barely varies here must not be blown up: a newcomer's is far outside it.
        self.scales = 1 / np.maximum(self.spreads, np.where(self.is_tally, 0.3, 0.05))
        # Another system chose the `candidates`, so draws among them get their own level, if the rest can set one.
        rest = evidence.rows.reward[evidence.rows.source != WITHIN_CANDIDATES]
        self._own_level = min(rest.sum(), (~rest).sum()) >= ENOUGH_OF_EACH
        self.variants: dict[str, list[int]] = defaultdict(list)  # each signal's columns
        for column, name in enumerate(self.names):
            self.variants[name.partition("/")[0]].append(column)

    def of(self, scored: Scored) -> tuple[Floats, Floats]:
        """The inputs [rows, signals + 2], and each row's offset."""
        within_candidates = (scored.rows.source == WITHIN_CANDIDATES) & self._own_level
        standard = (np.column_stack(list(scored.signals.values())) - self.means) * self.scales
        inputs = np.column_stack([standard, within_candidates, np.ones(len(standard))])
        return inputs, scored.signals.get(self._start, 0) + scored.rows.offset.astype(np.float64)


def _averaged_fit(design: _Design, evidence: Scored, validation: Scored | None) -> Floats:
    """A weight for each input: the mean of the fits for every ridge and choice of variants, by their likelihood."""
    doubts = np.where(design.is_tally, TALLY_DOUBT, 1)
    inputs, offsets = design.of(evidence)
    fits, losses = [], []
    for ridge, chosen in product(RIDGES, product(*design.variants.values())):
        fit, columns = np.zeros(inputs.shape[1]), [*chosen, -2, -1]
        ridges = np.append(ridge * doubts[list(chosen)], [0.1, 1e-3])
        fit[columns], loss = regress(inputs[:, columns], evidence.rows.reward, offsets, ridges)
        if validation:
            guide, guide_offsets = design.of(validation)
            loss += log_losses(guide_offsets + guide @ fit, validation.rows.reward).sum()
        fits.append(fit)
        losses.append(loss)
    shares = np.exp(min(losses) - np.array(losses))
    averaged: Floats = np.average(fits, axis=0, weights=shares * (shares >= SMALLEST_SHARE))
    return averaged
