"""Preparing fitted tables for serving, where they meet users, items and feedback that training did not."""

from dataclasses import replace

import numpy as np

from butfor.arrays import Bools, Floats, sigmoid
from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.attributes import AttributeMatrix
from butfor_trainer.data.dataset import Dataset

TASTE_DIMENSIONS = 32  # the directions in which feedback may move a user's vector
MAX_SAMPLE = 50_000  # vectors to estimate a covariance from


def add_cold_start(tables: EmbeddingTables, dataset: Dataset) -> EmbeddingTables:
    """Return the tables with what serving needs to place new users and items, and to follow a user's latest feedback.

    That is an encoder from attributes to vectors for users and one for items, and the arrays by which
    `butfor.model.adaptation` moves a user's vector after feedback. Ids that have attributes and no rows in the dataset
    get their vectors from the encoders. Under torchrun, every rank must call this.
    """
    impressions = dataset.counts_across_ranks(dataset.impressions)
    events = dataset.counts_across_ranks(dataset.events)
    active_users = impressions.by_user + events.by_user > 0
    active_items = impressions.by_item + events.by_item > 0
    users, user_encoder = _encode_inactive(tables.users, dataset.user_features, active_users)
    items, item_encoder = _encode_inactive(tables.items, dataset.item_features, active_items)
    encoded = EmbeddingTables(users, items, user_encoder=user_encoder, item_encoder=item_encoder)
    return _add_adaptation(encoded, _sample(users[active_users]), _sample(items[:-1]))


def _encode_inactive(vectors: Floats, attributes: AttributeMatrix, active: Bools) -> tuple[Floats, Floats | None]:
    """Fit an encoder on the active ids, and give the others the vectors that they would get as newcomers.

    Returns all the vectors, and the encoder if there are attributes to fit one on.
    """
    encoder = attributes.fit_encoder(vectors, active)
    if encoder is not None:
        inactive = attributes.described & ~active
        vectors = vectors.copy()
        vectors[inactive] = attributes.matrix[inactive] @ encoder[:-1] + encoder[-1]
    return vectors, encoder


def _add_adaptation(tables: EmbeddingTables, users: Floats, items: Floats) -> EmbeddingTables:
    """Add the arrays of `butfor.model.adaptation`, estimated from samples of the users' and the items' vectors.

    In that module's symbols, m and C are the mean and covariance of the item that the typical user chooses, BBᵀ is the
    covariance of the users, and B is rotated so that BᵀCB = diag(λ).
    """
    if len(users) < 2:
        return tables
    typical_user = tables.users[-1]
    chances = sigmoid(items @ typical_user)
    typical_item = np.average(items, axis=0, weights=chances)  # m
    item_covariance = np.cov(items, rowvar=False, aweights=chances, bias=True)  # C

    variances, axes = np.linalg.eigh(np.cov(users, rowvar=False))
    user_root = axes * np.sqrt(np.maximum(variances, 0))
    curvature, rotation = np.linalg.eigh(user_root.T @ item_covariance @ user_root)  # λ, ascending
    basis = user_root @ rotation[:, -TASTE_DIMENSIONS:]  # B
    return replace(
        tables,
        taste_basis=basis.astype(np.float32),
        taste_curvature=np.maximum(curvature[-TASTE_DIMENSIONS:], 0).astype(np.float32),
        taste_pull=(basis.T @ item_covariance).astype(np.float32),
        typical_item=typical_item.astype(np.float32),
    )


def _sample(vectors: Floats) -> Floats:
    """Return at most MAX_SAMPLE of the vectors, evenly spaced."""
    return vectors[:: len(vectors) // MAX_SAMPLE + 1]
