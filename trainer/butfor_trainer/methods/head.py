"""The head: a small ridge-logistic regression that weighs the signals.

A few hundred rows cannot pick one ridge or one variant of a signal. So every choice is fitted, and
each counts by how well it predicts rows that it did not see; with many rows the best takes all.

Noise in a weight hardly shows in a mean loss, but a list is an argmax, and finds it. So between the organic score and
the vectors, whichever has more behind it is joined by the other only if that gains more than one standard error.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Self

import numpy as np

from butfor.arrays import Floats
from butfor.model.manifest import Blend
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import HISTORY_SIGNALS, ORGANIC_SCORE
from butfor_trainer.data.dataset import SHORTLISTED, WITHIN_CANDIDATES, Impressions
from butfor_trainer.fitting.folding import trimmed, weighted_sum
from butfor_trainer.fitting.logistic import log_losses, regress
from butfor_trainer.methods.task import ENOUGH_OF_EACH
from butfor_trainer.organic.fit import OrganicFit

RIDGES = (10.0, 100.0, 1000.0)  # on standardised signals
TALLY_DOUBT = 10  # times the ridge, for counts and rates: they mostly repeat the base's biases
FREE = 1.0  # the ridge on what cannot spoil the organic order: its own slope, and the users' levels
LEAST_SLOPE = 0.02  # of the organic score where it ranks alone; rewards that ignore it give no reason to reverse it
SMALLEST_SHARE = 0.05  # of the best choice's, below which one is not worth building
PLACEMENTS = 12  # the busiest, which get intercepts

Start = Mapping[str, float]  # the signals' weights until the evidence says otherwise; 0 for those left out


@dataclass(frozen=True)
class Scored:
    """Rows, and each signal's value for them, built without the row's own pair.
    The variants of a signal are named `signal/variant`."""

    rows: Impressions
    signals: Mapping[str, Floats]

    @classmethod
    def by(cls, scorers: Mapping[str, EmbeddingTables], rows: Impressions, organic: OrganicFit | None) -> Self:
        """Score the rows by each signal, and by their users' histories."""
        users = rows.user_then
        signals = {name: scorer.logits(users, rows.item) for name, scorer in scorers.items()}
        return cls(rows, signals | (organic.signals(rows) if organic else {}))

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
    influence: Mapping[str, float] = field(default_factory=dict)  # on the logit, of one standard deviation of each
    means: Mapping[str, float] = field(default_factory=dict)
    organic_order: bool = False  # nothing but the organic score tells one item from another

    @classmethod
    def fit(cls, evidence: Scored, start: Start, validation: Scored | None = None) -> "Head":
        """Regress the rewards on the signals. The history's stay at their start unless they clearly add something."""
        design = _Design(evidence, validation)
        of_history = np.isin(design.names, HISTORY_SIGNALS)
        simplest_first = [np.where(of_history, np.inf, design.doubts)] * bool(of_history.any()) + [design.doubts]
        fits = [design.averaged(start, [ridge * doubts for ridge in RIDGES]) for doubts in simplest_first]
        return design.head(fits[_first_good_enough([losses for _, losses in fits])][0])

    @classmethod
    def fit_around_organic(cls, evidence: Scored, other: Start, validation: Scored | None = None) -> "Head":
        """As `fit`, where the organic score has the benefit of the doubt. `other` is the start to fall back on if it
        proves a false guide. Only signals named `user_…` may differ between users in their mean."""
        design, organic = _Design(evidence, validation), {ORGANIC_SCORE: 1.0}
        harmless = np.array([name == ORGANIC_SCORE or name.startswith("user_") for name in design.names])
        simplest_first = [(organic, np.inf), *((start, ridge) for ridge in RIDGES[::-1] for start in (organic, other))]
        fits = [
            design.averaged(start, [np.where(harmless, FREE, ridge * design.doubts)]) for start, ridge in simplest_first
        ]
        chosen = _first_good_enough([losses for _, losses in fits])
        weights = fits[chosen][0]
        if chosen == 0:
            slope = design.names.index(ORGANIC_SCORE)
            weights[slope] = max(weights[slope], LEAST_SLOPE / design.scales[slope])
        return replace(design.head(weights), organic_order=chosen == 0)

    @property
    def blend(self) -> Blend:
        """The history's part. It is 0 on average, so the folded scorer alone gives a typical score."""
        weights = {name: self.weights[name] for name in HISTORY_SIGNALS if name in self.weights}
        mean = sum(weight * self.means.get(name, 0) for name, weight in weights.items())
        return Blend(vectors=not self.organic_order, signals=weights, intercept=-mean)

    def folded(self, signals: Mapping[str, EmbeddingTables]) -> EmbeddingTables:
        """The weighted signals, but for the history's, as one scorer."""
        parts = ((self.weights.get(name, 0), scorer) for name, scorer in signals.items())
        scorer = trimmed(weighted_sum(parts, self.intercept - self.blend.intercept))
        scorer.items[-1] = scorer.items[:-1].mean(axis=0)  # new, which is not the same as unloved
        return scorer


def _first_good_enough(losses: Sequence[Floats]) -> int:
    """Of fits with these losses for each row, the first that is within one standard error of the best."""
    excesses = (each - min(losses, key=np.sum) for each in losses)
    return next(n for n, excess in enumerate(excesses) if excess.sum() <= excess.std() * len(excess) ** 0.5)


class _Design:
    """The regression's inputs: the standardised signals, intercepts that are left out when serving, and a constant."""

    def __init__(self, evidence: Scored, validation: Scored | None) -> None:
        self.names, rows = list(evidence.signals), evidence.rows
        values = np.column_stack(list(evidence.signals.values()))
        self.means, self.spreads = values.mean(axis=0), values.std(axis=0)
        is_tally = np.array([name.startswith(("user_", "item_")) for name in self.names])
        self.doubts = np.where(is_tally, TALLY_DOUBT, 1)
        # A signal that barely varies here must not be blown up: a newcomer's is far outside it.
        self.scales = 1 / np.maximum(self.spreads, np.where(is_tally, 0.3, 0.05))
        self.variants: dict[str, list[int]] = defaultdict(list)  # each signal's columns
        for column, name in enumerate(self.names):
            self.variants[name.partition("/")[0]].append(column)

        # Another system chose the `candidates`, so draws among them get their own level, if the rest can set one.
        rest = rows.reward[(rows.source != WITHIN_CANDIDATES) & (rows.source != SHORTLISTED)]
        self._sources = [SHORTLISTED, WITHIN_CANDIDATES][: 1 + (min(rest.sum(), (~rest).sum()) >= ENOUGH_OF_EACH)]
        placements, counts = np.unique(rows.placement, return_counts=True)
        busiest = np.argsort(-counts, kind="stable")[:PLACEMENTS]
        self._placements, self._shares = placements[busiest], counts[busiest] / len(rows)
        self._evidence = rows, self._inputs(evidence)
        self._validation = (validation.rows, self._inputs(validation)) if validation else None

    def averaged(self, start: Start, ridges: Sequence[Floats]) -> tuple[Floats, Floats]:
        """A weight for each input: the mean of the fits for each of these ridges and each choice of variants, by their
        likelihood. With it, each row's held-out loss. An infinite ridge leaves a signal at its start."""
        (rows, inputs), signals = self._evidence, len(self.names)
        prior = np.zeros(inputs.shape[1])
        prior[:signals] = [start.get(name, 0) for name in self.names] / self.scales
        prior[-1] = np.dot([start.get(name, 0) for name in self.names], self.means)
        intercept_ridges = [0.1] * len(self._sources) + [1.0] * len(self._placements) + [1e-3]
        fits, losses = [], []
        for ridge in ridges:
            free = [columns for columns in self.variants.values() if np.isfinite(ridge[columns[0]])]
            for chosen in map(list, product(*free)):
                fit, columns = prior.copy(), [*chosen, *range(signals, len(prior))]
                penalties = np.append(ridge[chosen], intercept_ridges)
                change, loss = regress(inputs[:, columns], rows.reward, inputs @ prior + rows.offset, penalties)
                fit[columns] += change
                if self._validation:
                    guide, guide_inputs = self._validation
                    loss = np.append(loss, log_losses(guide_inputs @ fit + guide.offset, guide.reward))
                fits.append(fit)
                losses.append(loss)
        totals = np.sum(losses, axis=1)
        shares = np.exp(totals.min() - totals)
        shares *= shares >= SMALLEST_SHARE
        return np.average(fits, axis=0, weights=shares), np.average(losses, axis=0, weights=shares)

    def head(self, fitted: Floats) -> Head:
        """From a weight for each input."""
        weights = fitted[: len(self.names)] * self.scales
        influence = {name: float(weights[columns] @ self.spreads[columns]) for name, columns in self.variants.items()}
        return Head(
            {name: float(weight) for name, weight in zip(self.names, weights, strict=True) if weight},
            float(fitted[-1] - weights @ self.means),
            {name: round(each, 4) for name, each in influence.items()},
            dict(zip(self.names, self.means.tolist(), strict=True)),
        )

    def _inputs(self, scored: Scored) -> Floats:
        standard = (np.column_stack([scored.signals[name] for name in self.names]) - self.means) * self.scales
        sources = scored.rows.source[:, None] == self._sources
        placements = (scored.rows.placement[:, None] == self._placements) - self._shares
        return np.column_stack([standard, sources, placements, np.ones(len(standard))])
