"""The head: a small ridge-logistic regression that weighs the signals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import cast

import numpy as np

from butfor.arrays import Floats
from butfor.model.scorer import Scorer
from butfor_trainer.data.log import POOLED, Impressions
from butfor_trainer.fitting.folding import trimmed, weighted_sum
from butfor_trainer.fitting.logistic import regress

RIDGES = (10.0, 100.0, 1000.0)  # on standardised signals
TALLY_DOUBT = 10  # times the ridge, for counts and rates: they mostly repeat the base's biases


@dataclass(frozen=True)
class Head:
    weights: Mapping[str, float]  # on the signals as they are, the offset included
    influence: Mapping[str, float]  # the change in logit for one standard deviation of each
    intercept: float
    loss: float  # summed over its rows, each left out in turn

    @classmethod
    def fit(cls, signals: Mapping[str, Floats], rows: Impressions, start: str) -> "Head":
        """The signal `start` has weight 1 and the others 0, until the rows say otherwise. Each
        row's signals must have been built without that row's pair."""
        values = np.column_stack(list(signals.values()))
        means, spreads = values.mean(axis=0), values.std(axis=0)
        scales = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-6)
        pooled = rows.source == POOLED  # another system chose their pool, so they get a level
        inputs = np.column_stack(
            [(values - means) * scales, pooled & ~pooled.all(), np.ones(len(rows))]
        )
        offsets = signals.get(start, 0) + rows.offset.astype(np.float64)
        doubts = np.array(
            [TALLY_DOUBT if name.startswith(("user_", "item_")) else 1 for name in signals]
        )
        fits = [
            regress(inputs, rows.reward, offsets, np.append(r * doubts, [0.1, 1e-3]))
            for r in RIDGES
        ]
        # A few hundred rows cannot pick one ridge, so each counts by its leave-one-out likelihood.
        losses = np.array([loss for _, loss in fits])
        shares = np.exp(losses.min() - losses)
        fitted = np.average([weights for weights, _ in fits], axis=0, weights=shares)
        loss = float(np.average(losses, weights=shares))
        slopes = fitted[:-2] * scales
        weights = slopes + [name == start for name in signals]
        return cls(
            dict(zip(signals, weights.tolist(), strict=True)),
            dict(zip(signals, (weights * spreads).tolist(), strict=True)),
            float(fitted[-1] - slopes @ means),
            loss,
        )

    def logits(self, signals: Mapping[str, Floats]) -> Floats:
        return cast(
            Floats,
            (
                np.sum([w * signals[name] for name, w in self.weights.items()], axis=0)
                + self.intercept
            ),
        )

    def folded(self, signals: Mapping[str, Scorer]) -> Scorer:
        return trimmed(
            weighted_sum(((w, signals[name]) for name, w in self.weights.items()), self.intercept)
        )
