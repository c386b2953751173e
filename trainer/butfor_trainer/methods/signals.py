"""What `auto` knows besides CausE. Each signal is an inner product, so all fold into one."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from butfor.arrays import Floats
from butfor.model.scorer import Scorer
from butfor_trainer import team
from butfor_trainer.data.log import Log, Pairs
from butfor_trainer.fitting.als import Als
from butfor_trainer.fitting.folding import of_items, of_users
from butfor_trainer.fitting.sparse import SparsePairs

# ALS's weight on unseen pairs and its λ, given the noise level. The first two suit sparse feedback;
# the last keeps only the factors that stand out of the noise, which suits plenty of it.
VARIANTS: dict[str, Callable[[float], tuple[float, float]]] = {
    "loose": lambda noise: (0.02, 2.5),
    "tight": lambda noise: (0.02, 8.0),
    "plain": lambda noise: (0.25, 0.85 * noise),
}
SMOOTHING = 10  # impressions' worth of the overall rate in each user's and item's own

# Exposure is never butfor's own lists, or it would learn its own habits.
FEEDBACK: dict[str, Callable[[Log], Pairs]] = {
    "liking": lambda log: log.liked,
    "exposure": lambda log: log.shown_by_others,
}


def factors(log: Log, pairs: Pairs, variants: Iterable[str], seed: int) -> dict[str, Scorer]:
    """The cosine of a user's and an item's ALS factors, in each variant."""
    als = Als(log, pairs, seed)
    by_user, by_item = log.counts(pairs)
    fits = {name: als.fit(*VARIANTS[name](log.noise(pairs))) for name in variants}
    return {name: _cosine(fit.users, fit.items * (by_item > 0)[:, None], by_user) for name, fit in fits.items()}


def tallies(log: Log, kinds: dict[str, Pairs], *, with_rates: bool) -> dict[str, Scorer]:
    """The signals that need no fitting."""
    users, items = len(log.users) + 1, len(log.items) + 1
    signals = {}
    for name, pairs in kinds.items():
        by_user, by_item = log.counts(pairs)
        signals[f"user_{name}_count"] = of_users(np.log1p(by_user), items)
        signals[f"item_{name}_count"] = of_items(np.log1p(by_item), users)
        if log.item_features and log.item_features.dense.size:
            described = log.item_features.dense
            sparse = SparsePairs(pairs.user, pairs.item, (users, items))
            profiles = sparse.sum_by_user(torch.ones(len(pairs)), torch.from_numpy(described))
            team.add_up(profiles)
            signals[f"attribute_{name}"] = _cosine(profiles.numpy(), described, by_user)
    if with_rates:
        rows = log.impressions
        shown, rewarded = log.counts(rows), log.counts(rows, rows.reward)
        overall = (rewarded[0].sum() + 0.5) / (shown[0].sum() + 1)
        rates = [(r + SMOOTHING * overall) / (n + SMOOTHING) for r, n in zip(rewarded, shown, strict=True)]
        by_user, by_item = (np.log(rate / (1 - rate)) for rate in rates)
        signals |= {"user_rate": of_users(by_user, items), "item_rate": of_items(by_item, users)}
    return signals


def _cosine(users: Floats, items: Floats, history: Floats) -> Scorer:
    """A user with no history is taken for the average one."""
    users, items = (side / (np.linalg.norm(side, axis=1, keepdims=True) + 1e-6) for side in (users, items))
    users[history == 0] = users[history > 0].mean(axis=0) if history.any() else 0
    return Scorer(users, items)
