"""Moving a user's vector by their latest feedback, with no retraining.

The prior is Gaussian: around the user's trained vector u₀, with a share τ of the covariance BBᵀ
that trained users have among them. An event on item i is a choice from the catalogue, with
probability ∝ exp⟨u, vᵢ⟩. For the typical user ū the chosen item has mean m and covariance C, and
B is rotated so that BᵀCB = diag(λ). With the likelihood expanded around ū, a Newton step on n
events is

    u = u₀ + B · [Bᵀ Σᵢ(vᵢ − m) − n BᵀC(u₀ − ū)] / (1/τ + nλ)

and lands on the maximum. The trainer stores B, λ, BᵀC and m with each scorer.
"""

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.model.tables import EmbeddingTables

KNOWN_USER_SHARE = 0.5  # training has already settled part of a known user's taste


def adapted(scorer: EmbeddingTables, starts: Floats, known: Bools, whose: Ints, chosen: Floats) -> Floats:
    """The users' vectors `starts` [users, width], moved by their events. Event e is user `whose[e]`'s, on an item with
    the vector `chosen[e]`; `whose` is in order. `known` marks the users that the model was trained on."""
    basis, curvature, pull = scorer.taste_basis, scorer.taste_curvature, scorer.taste_pull
    if basis is None or curvature is None or pull is None or scorer.typical_item is None:
        return starts
    active, firsts, counts = np.unique(whose, return_index=True, return_counts=True)
    n = counts[:, None]
    precision = np.where(known[active], 1 / KNOWN_USER_SHARE, 1.0)[:, None]
    slopes = np.add.reduceat(chosen - scorer.typical_item, firsts) @ basis
    slopes -= n * ((starts[active] - scorer.users[-1]) @ pull.T)
    moved = starts.copy()
    moved[active] += (slopes / (precision + n * curvature)) @ basis.T
    return moved
