"""Moving a user's vector by their latest feedback, with no retraining.

The objective is the posterior probability of the user's vector u, given n events on items with the vectors vᵢ.

The prior is Gaussian. Its mean is the user's trained vector u₀, and its covariance is a share τ of the covariance BBᵀ
that trained users have among them. An event on item i is a choice from the catalogue, with probability ∝ exp⟨u, vᵢ⟩.
For the typical user ū the chosen item has mean m and covariance C, and B is rotated so that BᵀCB = diag(λ). With the
likelihood expanded around ū, a Newton step on n events is

    u = u₀ + B · [Bᵀ Σᵢ(vᵢ − m) − n BᵀC(u₀ − ū)] / (1/τ + nλ)

and lands on the maximum. The trainer stores B [width, tastes], λ [tastes], BᵀC [tastes, width] and m [width] in each
`EmbeddingTables`, as `taste_basis`, `taste_curvature`, `taste_pull` and `typical_item`.
"""

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.model.tables import EmbeddingTables

# τ for a user whom the model was trained on: training has already settled part of their taste. For others it is 1.
KNOWN_USER_SHARE = 0.5


def adapt_user_vectors(
    tables: EmbeddingTables, vectors: Floats, *, is_known: Bools, user_of_event: Ints, liked_vectors: Floats
) -> Floats:
    """Return the users' `vectors` [users, width], each moved towards the items that the user has liked.

    Event e belongs to the user at position `user_of_event[e]`, which must be sorted, and its item has the vector
    `liked_vectors[e]`. `is_known` marks the users that the model was trained on, who move less. The vectors come back
    unchanged if the tables lack the arrays for adaptation.
    """
    basis = tables.taste_basis
    curvature = tables.taste_curvature
    pull = tables.taste_pull
    if basis is None or curvature is None or pull is None or tables.typical_item is None:
        return vectors

    event_counts = np.bincount(user_of_event)
    [active_users] = event_counts.nonzero()
    first_events = user_of_event.searchsorted(active_users)
    n = event_counts[active_users, None]
    typical_user = tables.users[-1]
    prior_precision = np.where(is_known[active_users], 1 / KNOWN_USER_SHARE, 1.0)[:, None]
    gradients = np.add.reduceat(liked_vectors - tables.typical_item, first_events) @ basis
    gradients -= n * ((vectors[active_users] - typical_user) @ pull.T)
    moved = vectors.copy()
    moved[active_users] += (gradients / (prior_precision + n * curvature)) @ basis.T
    return moved
