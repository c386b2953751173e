"""Whether predicted increments are real, on held-out rows that chance showed or hid."""

import math

import numpy as np

from butfor.arrays import Floats, sigmoid
from butfor.model.model import ORGANIC, SHOWN
from butfor.reports.quality import UpliftDecile
from butfor.statistics.clustered import Z_95, clustered_ratio
from butfor_trainer.data.dataset import Impressions
from butfor_trainer.evaluation.hindsight import Hindsight

DECILES = 10


def uplift_by_decile(model: Hindsight, shown: Impressions, unshown: Impressions) -> list[UpliftDecile]:
    """The measured uplift in each tenth of the predicted. Decile 1 has the highest predictions. One with no rows on a
    side is left out."""
    if len(shown) < DECILES:
        return []

    def predicted(rows: Impressions) -> Floats:
        p1, p0 = (sigmoid(model.logits(rows, name)) for name in (SHOWN, ORGANIC))
        return p1 - p0

    increments = predicted(shown)
    edges = np.quantile(increments, np.arange(1, DECILES) / DECILES)
    ranks = [DECILES - edges.searchsorted(each) for each in (increments, predicted(unshown))]
    table = []
    for decile in range(1, DECILES + 1):
        sides = shown[ranks[0] == decile], unshown[ranks[1] == decile]
        if min(map(len, sides)):
            (p1, error1), (p0, error0) = map(_rate, sides)
            margin = Z_95 * math.hypot(error1, error0)
            table.append(
                UpliftDecile(
                    decile=decile,
                    shown_rows=len(sides[0]),
                    predicted=float(increments[ranks[0] == decile].mean()),
                    shown=p1,
                    unshown=p0,
                    uplift=p1 - p0,
                    low=max(p1 - p0 - margin, -1),
                    high=min(p1 - p0 + margin, 1),
                )
            )
    return table


def _rate(rows: Impressions) -> tuple[float, float]:
    """A sampled row counts for all that it stands for. The error is never less than one event."""
    weights = np.where(rows.reward, 1, np.exp(rows.offset, dtype=np.float64))
    _, users = np.unique(rows.user, return_inverse=True)
    rate, error = clustered_ratio(np.bincount(users, rows.reward), np.bincount(users, weights))
    return rate, max(error, 1 / float(weights.sum()))
