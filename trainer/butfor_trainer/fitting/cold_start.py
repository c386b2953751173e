"""What a fitted scorer needs before it serves: ways to place the users and items it has not met."""

from dataclasses import replace

import numpy as np

from butfor.arrays import Bools, Floats, sigmoid
from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.dataset import Dataset
from butfor_trainer.data.features import Features

TASTE_DIMENSIONS = 32
SAMPLE = 50_000


def with_cold_start(scorer: EmbeddingTables, dataset: Dataset) -> EmbeddingTables:
    """The scorer with encoders of attributes, and with what lets a user's vector follow their feedback."""
    shown, liked = dataset.counts_across_ranks(dataset.impressions), dataset.counts_across_ranks(dataset.events)
    active_users, active_items = (a + b > 0 for a, b in zip(shown, liked, strict=True))
    users, user_encoder = _encoded(scorer.users, dataset.user_features, active_users)
    items, item_encoder = _encoded(scorer.items, dataset.item_features, active_items)
    finished = EmbeddingTables(users, items, user_encoder, item_encoder)
    return _adaptable(finished, _sample(users[active_users]), _sample(items[:-1]))


def _encoded(vectors: Floats, features: Features, active: Bools) -> tuple[Floats, Floats | None]:
    """Ids with attributes and no history get the vector that they would get as newcomers."""
    encoder = features.encoder(vectors, active)
    if encoder is not None:
        idle = features.described & ~active
        vectors = vectors.copy()
        vectors[idle] = features.matrix[idle] @ encoder[:-1] + encoder[-1]
    return vectors, encoder


def _adaptable(scorer: EmbeddingTables, users: Floats, items: Floats) -> EmbeddingTables:
    """With the arrays of butfor.model.adaptation."""
    if len(users) < 2:
        return scorer
    chances = sigmoid(items @ scorer.users[-1])
    typical = np.average(items, axis=0, weights=chances)
    item_covariance = np.cov(items, rowvar=False, aweights=chances, bias=True)
    variances, axes = np.linalg.eigh(np.cov(users, rowvar=False))
    root = axes * np.sqrt(np.maximum(variances, 0))
    curvature, rotation = np.linalg.eigh(root.T @ item_covariance @ root)
    basis = root @ rotation[:, -TASTE_DIMENSIONS:]
    return replace(
        scorer,
        taste_basis=basis.astype(np.float32),
        taste_curvature=np.maximum(curvature[-TASTE_DIMENSIONS:], 0).astype(np.float32),
        taste_pull=(basis.T @ item_covariance).astype(np.float32),
        typical_item=typical.astype(np.float32),
    )


def _sample(rows: Floats) -> Floats:
    return rows[:: len(rows) // SAMPLE + 1]
