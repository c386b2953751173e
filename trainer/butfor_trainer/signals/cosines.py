"""Signals of likeness: the cosine of a user and an item, by ALS factors or by attributes."""

from collections.abc import Callable, Iterable

import numpy as np
import torch

from butfor.arrays import Floats
from butfor.model.tables import EmbeddingTables
from butfor_trainer import distributed
from butfor_trainer.data.dataset import Dataset, Pairs
from butfor_trainer.fitting.als import Als
from butfor_trainer.fitting.sparse import SparsePairs

# ALS's weight on unseen pairs and its λ, given the noise level. The first two suit sparse feedback;
# the last keeps only the factors that stand out of the noise, which suits plenty of it.
VARIANTS: dict[str, Callable[[float], tuple[float, float]]] = {
    "loose": lambda noise: (0.02, 2.5),
    "tight": lambda noise: (0.02, 8.0),
    "plain": lambda noise: (0.25, 0.85 * noise),
}


def als_cosines(dataset: Dataset, pairs: Pairs, variants: Iterable[str], seed: int) -> dict[str, EmbeddingTables]:
    """The cosine of a user's and an item's ALS factors, in each variant."""
    als = Als(dataset, pairs, seed)
    by_user, by_item = dataset.counts_across_ranks(pairs)
    fits = {name: als.fit(*VARIANTS[name](dataset.noise(pairs))) for name in variants}
    return {name: _cosine(fit.users, fit.items * (by_item > 0)[:, None], by_user) for name, fit in fits.items()}


def attribute_cosine(dataset: Dataset, pairs: Pairs) -> EmbeddingTables:
    """The cosine of an item's attributes, and the sum of those of the user's items among these pairs."""
    described, (by_user, by_item) = dataset.item_features.dense, dataset.counts_across_ranks(pairs)
    sparse = SparsePairs(pairs.user, pairs.item, (len(by_user), len(by_item)))
    profiles = distributed.all_reduce(sparse.sum_by_user(torch.ones(len(pairs)), torch.from_numpy(described)))
    return _cosine(profiles.numpy(), described, by_user)


def _cosine(users: Floats, items: Floats, history: Floats) -> EmbeddingTables:
    """A user with no history is taken for the average one."""
    users, items = (side / (np.linalg.norm(side, axis=1, keepdims=True) + 1e-6) for side in (users, items))
    users[history == 0] = users[history > 0].mean(axis=0) if history.any() else 0
    return EmbeddingTables(users, items)
