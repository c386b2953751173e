"""Factorising implicit feedback by alternating least squares (Hu, Koren and Volinsky, 2008).

`auto` uses the cosines of these factors as signals. With a vector u for each user and v for each item, it minimises

    Σ_seen (1 − ⟨u, v⟩)²  +  w Σ_unseen ⟨u, v⟩²  +  λ(‖U‖² + ‖V‖²)

where the *seen* pairs are those with feedback, w < 1 weighs all the others, and λ is the ridge. With one side's table
fixed, each vector of the other side solves a linear system, which a few rounds of conjugate gradients do well enough.

It is written on our own sparse products, because a library such as `implicit` needs the whole matrix in one process,
and under torchrun each rank has only its share.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from butfor.model.tables import EmbeddingTables
from butfor_trainer import distributed
from butfor_trainer.data.dataset import Dataset, UserItemPairs, count_across_ranks
from butfor_trainer.fitting.sparse import ObservedIds, SparsePairs

DIMENSIONS = 32
INITIAL_SCALE = 0.1  # the standard deviation of the items' random starting vectors
SWEEPS = 10  # each solves for the users and then for the items
LARGE_FROM = 1_000_000  # seen pairs
SWEEPS_IF_LARGE = 4
CONJUGATE_GRADIENT_ROUNDS = 3
_TINY = 1e-20  # keeps a system that is solved already from dividing by zero


class AlternatingLeastSquares:
    """One matrix of the (user, item) pairs that have feedback, which can be factorised with several settings.

    Under torchrun, every rank must build it and fit it.
    """

    def __init__(self, dataset: Dataset, seen: UserItemPairs, seed: int) -> None:
        counts = dataset.counts_across_ranks(seen)
        self._users = ObservedIds(counts.by_user)
        self._items = ObservedIds(counts.by_item)
        shape = (len(self._users), len(self._items))
        self._pairs = SparsePairs(self._users.row_of_id[seen.user], self._items.row_of_id[seen.item], shape)
        self._seed = seed
        self.sweeps = SWEEPS if count_across_ranks(seen) < LARGE_FROM else SWEEPS_IF_LARGE

    def fit(self, unseen_weight: float, ridge: float) -> EmbeddingTables:
        """Return factors for all of the dataset's ids.

        `unseen_weight` is the objective's w, the weight of each pair with no feedback, and `ridge` its L2 penalty λ.
        """
        pairs = self._pairs
        generator = torch.Generator().manual_seed(self._seed)
        users = torch.zeros(len(self._users), DIMENSIONS)
        noise = torch.randn(len(self._items.row_of_id), DIMENSIONS, generator=generator)
        items = INITIAL_SCALE * noise[self._items.ids]

        solve = partial(_solve_one_side, unseen_weight=unseen_weight, ridge=ridge)
        for _ in range(self.sweeps):
            users = solve(users, items, dots=partial(pairs.dots, items=items), sum_rows=pairs.sum_by_user)
            items = solve(items, users, dots=partial(pairs.dots, users), sum_rows=pairs.sum_by_item)
        return EmbeddingTables(users.numpy()[self._users.row_of_id], items.numpy()[self._items.row_of_id])


def _solve_one_side(
    start: Tensor,
    fixed: Tensor,
    *,
    dots: Callable[[Tensor], Tensor],
    sum_rows: Callable[[Tensor, Tensor], Tensor],
    unseen_weight: float,
    ridge: float,
) -> Tensor:
    """Improve one side's table, from `start`, by conjugate gradients while the other side's is `fixed`.

    Each row x solves (w FᵀF + λI) x + (1 − w) Σ_seen ⟨x, f⟩ f = Σ_seen f, where f are the rows of F, the fixed table.
    `dots` gives each seen pair's ⟨x, f⟩ for a table of x, and `sum_rows` sums weighted rows of F for each x.
    """
    shared_term = unseen_weight * fixed.T @ fixed + ridge * torch.eye(DIMENSIONS)

    def sum_over_seen(weights: Tensor) -> Tensor:
        return distributed.all_reduce(sum_rows(weights, fixed))

    solution = start.clone()
    residual = sum_over_seen(1 - (1 - unseen_weight) * dots(solution)) - solution @ shared_term
    error = residual.square().sum(1, keepdim=True)
    direction = residual
    for _ in range(CONJUGATE_GRADIENT_ROUNDS):
        image = sum_over_seen((1 - unseen_weight) * dots(direction)) + direction @ shared_term
        step_size = error / ((direction * image).sum(1, keepdim=True) + _TINY)
        solution += step_size * direction
        residual = residual - step_size * image
        previous_error = error
        error = residual.square().sum(1, keepdim=True)
        direction = residual + error / (previous_error + _TINY) * direction
    return solution
