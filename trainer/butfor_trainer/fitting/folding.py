"""Algebra on embedding tables, by which many signals fold into the one inner product that is served.

Tables U [users + 1, width] and V [items + 1, width] stand for the matrix of scores UVᵀ. A weighted sum of such matrices
is again one, whose tables are the parts' side by side, and an SVD can then make it narrow.
"""

from collections.abc import Iterable

import numpy as np

from butfor.arrays import Floats
from butfor.model.tables import EmbeddingTables

MAX_WIDTH = 64
_MEAN_COLUMNS = 2  # one for the users' mean scores, and one for the items'
_MIN_SINGULAR_VALUE = 1e-5
_MIN_VARIANCE = 1e-10
_ROWS_AT_ONCE = 100_000  # so that no whole table is copied to double precision


def user_score_tables(scores: Floats, item_rows: int) -> EmbeddingTables:
    """Return tables that score every pair with its user's entry in `scores`, whatever the item."""
    return EmbeddingTables(scores.astype(np.float32)[:, None], np.ones((item_rows, 1), np.float32))


def item_score_tables(scores: Floats, user_rows: int) -> EmbeddingTables:
    """Return tables that score every pair with its item's entry in `scores`, whatever the user."""
    return EmbeddingTables(np.ones((user_rows, 1), np.float32), scores.astype(np.float32)[:, None])


def weighted_sum(parts: Iterable[tuple[float, EmbeddingTables]], constant: float = 0.0) -> EmbeddingTables:
    """Return tables whose score is Σ weight · part's score + constant, given (weight, part) pairs.

    They are as wide as all the parts together, and one column more.
    """
    users = []
    items = []
    for weight, part in parts:
        users.append(np.float32(weight) * part.users)
        items.append(part.items)
    intercept = user_score_tables(np.full(len(users[0]), constant), len(items[0]))
    return EmbeddingTables(np.hstack([*users, intercept.users]), np.hstack([*items, intercept.items]))


def user_mean_tables(tables: EmbeddingTables) -> EmbeddingTables:
    """Return tables that score every pair with its user's mean score over the known items.

    This is the part of a score that changes no list.
    """
    return user_score_tables(tables.users @ tables.items[:-1].mean(axis=0), len(tables.items))


def subtract_user_means(tables: EmbeddingTables) -> EmbeddingTables:
    """Return tables whose scores are the given ones less each user's mean score over the known items."""
    return EmbeddingTables(tables.users, tables.items - tables.items[:-1].mean(axis=0))


def trim_width(tables: EmbeddingTables, width: int = MAX_WIDTH) -> EmbeddingTables:
    """Return the tables of at most `width` columns whose scores are closest to the given ones, in least squares.

    This is a truncated SVD of the matrix of all scores, worked out from the two tables' covariances. Each user's and
    each item's mean score is kept outside the SVD, exactly, in the last two columns.
    """
    mean_user = tables.users.mean(axis=0, dtype=np.float64).astype(np.float32)
    mean_item = tables.items.mean(axis=0, dtype=np.float64).astype(np.float32)
    users = tables.users - mean_user
    items = tables.items - mean_item

    user_root, user_whitening = _root_and_whitening(users)
    item_root, item_whitening = _root_and_whitening(items)
    left, singular_values, right = np.linalg.svd(user_root.T @ item_root, full_matrices=False)
    rank = min(width - _MEAN_COLUMNS, int((singular_values > _MIN_SINGULAR_VALUE).sum()))
    scales = np.sqrt(singular_values[:rank])
    user_projection = (user_whitening @ left[:, :rank] * scales).astype(np.float32)
    item_projection = (item_whitening @ right[:rank].T * scales).astype(np.float32)

    return EmbeddingTables(
        np.column_stack([users @ user_projection, users @ mean_item, np.ones(len(users), np.float32)]),
        np.column_stack([items @ item_projection, np.ones(len(items), np.float32), tables.items @ mean_user]),
    )


def _root_and_whitening(centred: Floats) -> tuple[Floats, Floats]:
    """Return R such that RRᵀ is the covariance of the centred rows, and the matrix that gives them unit covariance."""
    width = centred.shape[1]
    covariance = np.zeros((width, width))
    for start in range(0, len(centred), _ROWS_AT_ONCE):
        chunk = centred[start : start + _ROWS_AT_ONCE].astype(np.float64)
        covariance += chunk.T @ chunk / len(centred)
    variances, axes = np.linalg.eigh(covariance)
    varies = variances > _MIN_VARIANCE
    deviations = np.sqrt(variances[varies])
    return axes[:, varies] * deviations, axes[:, varies] / deviations
