"""The user and item vectors of one prediction, whose inner product is a logit."""

from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints

_PAIRS_AT_ONCE = 2048  # so that their vectors stay in the processor's cache


@dataclass(frozen=True, eq=False)
class EmbeddingTables:
    """A table of user vectors and one of item vectors, such that logit(u, i) = ⟨users[u], items[i]⟩.

    Biases are columns like any other. Each table has one row more than there are ids. That last row is the prior, the
    vector for an id that the model does not know, which UNKNOWN (−1) indexes.
    """

    users: Floats  # [users + 1, width]
    items: Floats  # [items + 1, width]
    # How attributes give a vector to a user or an item that is new; see `Vocabulary.encode`.
    user_encoder: Floats | None = None
    item_encoder: Floats | None = None
    # How a user's vector follows their feedback; see `adaptation.py`.
    taste_basis: Floats | None = None
    taste_curvature: Floats | None = None
    taste_pull: Floats | None = None
    typical_item: Floats | None = None

    def logits(self, users: Ints, items: Ints) -> Floats:
        """Return the inner product for each pair of a user's row and an item's row, given as two flat arrays.

        This is for tables that are being fitted. Score a finished model with `Scorer`, which may add terms for the
        user's history.
        """
        parts = []
        for start in range(0, len(users) + 1, _PAIRS_AT_ONCE):  # at least once, so that no pairs give an empty array
            chunk = slice(start, start + _PAIRS_AT_ONCE)
            parts.append(dots(self.users[users[chunk]], self.items[items[chunk]]))
        return np.concatenate(parts)


def dots(users: Floats, items: Floats) -> Floats:
    """Return the inner products of user and item vectors along their last axis, broadcasting the others.

    Each is summed by itself, as a matrix product's would not be, so that a pair gets the same score in any batch.
    The result is in double precision.
    """
    products: Floats = np.vecdot(users.astype(items.dtype, copy=False), items).astype(np.float64)
    return products
