"""Choosing penalties on held-out rows, within a budget of fits."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from butfor.arrays import Floats
from butfor_trainer.data.dataset import Impressions
from butfor_trainer.fitting.logistic import intercepts, log_losses, regress
from butfor_trainer.fitting.network import Penalties

BUDGET = 14  # fits, for every method alike
TABLE_ROW_BUDGET = 3_000_000
CONTROL_WORTH = 2000  # however many control rows are held out, they weigh at most this many


def held_out_loss(logits: Floats, rows: Impressions, *, rescale: bool = False) -> float:
    """The log loss once each source and position has its own intercept, since levels are set later.

    Uniform rows are the target but are often few, so control rows steady them. `rescale` is for
    methods whose scores only rank.
    """
    if not np.isfinite(logits).all():
        return np.inf
    if rescale:
        logits = logits * slope(logits, rows)
    logits = logits + intercepts(logits, rows.reward, rows.context)[rows.context]
    weights = np.where(rows.uniform, 1, min(1, CONTROL_WORTH / max((~rows.uniform).sum(), 1)))
    return float(np.average(log_losses(logits, rows.reward), weights=weights))


def slope(logits: Floats, rows: Impressions) -> float:
    """The factor that turns ranking scores into logits. It never reverses their order."""
    spread = logits.std() + 1e-9
    inputs = np.column_stack([(logits - logits.mean()) / spread, rows.uniform, ~rows.uniform])
    weights, _ = regress(inputs, rows.reward, np.zeros(len(rows)), np.array([1, 0.01, 0.01]))
    return float(max(weights[0], 1e-3) / spread)


def budget(table_rows: int) -> int:
    """Data that names very many users and items can afford fewer fits."""
    return max(1, min(BUDGET, TABLE_ROW_BUDGET // max(table_rows, 1)))


def search(start: Penalties, knobs: Sequence[str], loss: Callable[[Penalties], float], most: int) -> Penalties:
    """Walks each knob in turn up or down for as long as that helps and its share of fits lasts."""
    best, lowest, fits = start, loss(start), 1
    for turn, knob in enumerate(knobs):
        share = math.ceil((most - fits) / (len(knobs) - turn))
        limit = fits + share + (turn == 0)  # the first knob matters most
        stride = 1.5 if knob == "factors" else 3
        for step in 1 / stride, stride:
            moved = False
            while fits < min(limit, most):
                trial, fits = replace(best, **{knob: getattr(best, knob) * step}), fits + 1
                if (value := loss(trial)) >= lowest:
                    break
                best, lowest, moved = trial, value, True
            if moved:
                break
    return best
