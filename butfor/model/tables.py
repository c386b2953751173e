"""A prediction that is one inner product."""

from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints

_CHUNK = 100_000


@dataclass(frozen=True, eq=False)
class EmbeddingTables:
    """logit(u, i) = ⟨users[u], items[i]⟩, biases being columns like any other.

    Each table has one row more than there are ids: the prior, which UNKNOWN (−1) indexes.
    """

    users: Floats
    items: Floats
    user_encoder: Floats | None = None  # see Vocabulary.encode
    item_encoder: Floats | None = None
    # How a user's vector follows their feedback; see adaptation.py.
    taste_basis: Floats | None = None
    taste_curvature: Floats | None = None
    taste_pull: Floats | None = None
    typical_item: Floats | None = None

    def logits(self, users: Ints, items: Ints) -> Floats:
        """For each pair of a user's and an item's row."""
        chunks = (slice(start, start + _CHUNK) for start in range(0, len(users) + 1, _CHUNK))
        return np.concatenate([dots(self.users[users[c]], self.items[items[c]]) for c in chunks])


def dots(users: Floats, items: Floats) -> Floats:
    """Inner products along the last axis. They are in double precision, so that every path gives one pair the same
    score."""
    products: Floats = np.vecdot(users, items, dtype=np.float64)
    return products
