"""Algebra on scorers: a sum of inner products is one inner product."""

from collections.abc import Iterable

import numpy as np

from butfor.arrays import Floats
from butfor.model.tables import EmbeddingTables

MAX_WIDTH = 64


def of_users(values: Floats, items: int) -> EmbeddingTables:
    """A scorer that gives each user's value, whatever the item."""
    return EmbeddingTables(values.astype(np.float32)[:, None], np.ones((items, 1), np.float32))


def of_items(values: Floats, users: int) -> EmbeddingTables:
    """A scorer that gives each item's value, whatever the user."""
    return EmbeddingTables(np.ones((users, 1), np.float32), values.astype(np.float32)[:, None])


def weighted_sum(parts: Iterable[tuple[float, EmbeddingTables]], constant: float = 0.0) -> EmbeddingTables:
    """One scorer for Σ weight · part + constant. It is as wide as the parts together."""
    weighted = ((np.float32(weight) * part.users, part.items) for weight, part in parts)
    users, items = zip(*weighted, strict=True)
    last = of_users(np.full(len(users[0]), constant), len(items[0]))
    return EmbeddingTables(np.hstack([*users, last.users]), np.hstack([*items, last.items]))


def user_means(scorer: EmbeddingTables) -> EmbeddingTables:
    """Each user's mean score over the items, which changes no list."""
    return of_users(scorer.users @ scorer.items[:-1].mean(axis=0), len(scorer.items))


def centred(scorer: EmbeddingTables) -> EmbeddingTables:
    """The scores less those means."""
    return EmbeddingTables(scorer.users, scorer.items - scorer.items[:-1].mean(axis=0))


def trimmed(scorer: EmbeddingTables, width: int = MAX_WIDTH) -> EmbeddingTables:
    """The closest scorer of at most this width, by an SVD of the matrix of all scores. The users'
    and items' mean scores are kept outside it, exactly, as the last two columns."""
    mean_user, mean_item = (
        side.mean(axis=0, dtype=np.float64).astype(np.float32) for side in (scorer.users, scorer.items)
    )
    users, items = scorer.users - mean_user, scorer.items - mean_item
    (user_root, user_inverse), (item_root, item_inverse) = _root(users), _root(items)
    left, sizes, right = np.linalg.svd(user_root.T @ item_root, full_matrices=False)
    kept = min(width - 2, int((sizes > 1e-5).sum()))
    scales = np.sqrt(sizes[:kept])
    user_map = (user_inverse @ left[:, :kept] * scales).astype(np.float32)
    item_map = (item_inverse @ right[:kept].T * scales).astype(np.float32)
    ones = [np.ones(len(side), np.float32) for side in (users, items)]
    return EmbeddingTables(
        np.column_stack([users @ user_map, users @ mean_item, ones[0]]),
        np.column_stack([items @ item_map, ones[1], scorer.items @ mean_user]),
    )


def _root(centred: Floats) -> tuple[Floats, Floats]:
    """R with RRᵀ the rows' covariance, and the map that whitens them."""
    covariance = np.zeros((centred.shape[1],) * 2)
    for start in range(0, len(centred), 100_000):
        chunk = centred[start : start + 100_000].astype(np.float64)
        covariance += chunk.T @ chunk / len(centred)
    variances, axes = np.linalg.eigh(covariance)
    real = variances > 1e-10
    return axes[:, real] * np.sqrt(variances[real]), axes[:, real] / np.sqrt(variances[real])
