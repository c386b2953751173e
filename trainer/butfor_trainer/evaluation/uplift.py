"""Checking a model's predicted increments against held-out items that chance showed or did not show."""

import math

import numpy as np

from butfor.arrays import Floats, sigmoid
from butfor.model.model import ORGANIC, SHOWN
from butfor.reports.quality import UpliftDecile
from butfor.statistics.clustered import Z_95, clustered_ratio
from butfor_trainer.data.dataset import Impressions
from butfor_trainer.evaluation.impression_scorer import ImpressionScorer

DECILES = 10


def uplift_by_decile(model: ImpressionScorer, shown: Impressions, unshown: Impressions) -> list[UpliftDecile]:
    """Group items by their predicted increment into ten deciles, and measure the real uplift in each.

    An increment is how much showing an item raises the chance of a goal event on it. The uplift is the rate of goal
    events among the `shown` rows less that among the `unshown`. Decile 1 has the highest predictions. A decile that has
    no rows on one of the two sides is left out.
    """
    if len(shown) < DECILES:
        return []
    increments = _predicted_increments(model, shown)
    edges = np.quantile(increments, np.arange(1, DECILES) / DECILES)
    shown_deciles = DECILES - edges.searchsorted(increments)
    unshown_deciles = DECILES - edges.searchsorted(_predicted_increments(model, unshown))

    table = []
    for decile in range(1, DECILES + 1):
        shown_rows = shown[shown_deciles == decile]
        unshown_rows = unshown[unshown_deciles == decile]
        if not len(shown_rows) or not len(unshown_rows):
            continue
        shown_rate, shown_error = _goal_rate(shown_rows)
        unshown_rate, unshown_error = _goal_rate(unshown_rows)
        uplift = shown_rate - unshown_rate
        margin = Z_95 * math.hypot(shown_error, unshown_error)
        table.append(
            UpliftDecile(
                decile=decile,
                shown_rows=len(shown_rows),
                predicted=float(increments[shown_deciles == decile].mean()),
                shown=shown_rate,
                unshown=unshown_rate,
                uplift=uplift,
                low=max(uplift - margin, -1),
                high=min(uplift + margin, 1),
            )
        )
    return table


def _predicted_increments(model: ImpressionScorer, rows: Impressions) -> Floats:
    """Return p₁ − p₀ for each row: how much showing the item raises the chance of a goal event on it."""
    if_shown, if_not_shown = sigmoid(model.logits_by([SHOWN, ORGANIC], rows))
    increments: Floats = if_shown - if_not_shown
    return increments


def _goal_rate(rows: Impressions) -> tuple[float, float]:
    """Return the rate of goal events among the rows, and its standard error clustered by user.

    Rows with no goal event are sampled, so each counts for all that it stands for. The error is never less than what
    one event would change.
    """
    weights = np.where(rows.reward, 1, np.exp(rows.offset, dtype=np.float64))
    _, users = np.unique(rows.user, return_inverse=True)
    rate, error = clustered_ratio(np.bincount(users, rows.reward), np.bincount(users, weights))
    return rate, max(error, 1 / float(weights.sum()))
