"""Factors of implicit feedback by alternating least squares (Hu, Koren and Volinsky, 2008).

Minimises Σ_seen (1 − ⟨u, v⟩)² + w Σ_unseen ⟨u, v⟩² + λ(‖U‖² + ‖V‖²), each half-step by a few rounds
of conjugate gradients. It is written on our own sparse products so that it runs on sharded data.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from butfor.model.tables import EmbeddingTables
from butfor_trainer import distributed
from butfor_trainer.data.dataset import Dataset, Pairs, count_across_ranks
from butfor_trainer.fitting.sparse import Met, SparsePairs

DIMENSIONS = 32
ROUNDS = 3


class Als:
    """One matrix of seen pairs, which can be fitted with several settings."""

    def __init__(self, dataset: Dataset, seen: Pairs, seed: int) -> None:
        users, items = self._users, self._items = tuple(map(Met, dataset.counts_across_ranks(seen)))
        self.pairs = SparsePairs(users.row_of_id[seen.user], items.row_of_id[seen.item], (len(users), len(items)))
        self.seed = seed
        self.sweeps = 10 if count_across_ranks(seen) < 1_000_000 else 4

    def fit(self, unseen: float, ridge: float) -> EmbeddingTables:
        """With the weight w on `unseen` pairs, and λ as `ridge`."""
        pairs, generator = self.pairs, torch.Generator().manual_seed(self.seed)
        users = torch.zeros(len(self._users), DIMENSIONS)
        items = 0.1 * torch.randn(len(self._items.row_of_id), DIMENSIONS, generator=generator)[self._items.ids]
        solve = partial(self._solve, unseen=unseen, ridge=ridge)
        for _ in range(self.sweeps):
            users = solve(users, items, partial(pairs.dots, items=items), pairs.sum_by_user)
            items = solve(items, users, partial(pairs.dots, users), pairs.sum_by_item)
        return EmbeddingTables(users.numpy()[self._users.row_of_id], items.numpy()[self._items.row_of_id])

    def _solve(
        self,
        start: Tensor,
        fixed: Tensor,
        dots: Callable[[Tensor], Tensor],
        sum_rows: Callable[[Tensor, Tensor], Tensor],
        unseen: float,
        ridge: float,
    ) -> Tensor:
        shared = unseen * fixed.T @ fixed + ridge * torch.eye(DIMENSIONS)

        def summed(weights: Tensor) -> Tensor:
            return distributed.all_reduce(sum_rows(weights, fixed))

        solution = start.clone()
        residual = summed(1 - (1 - unseen) * dots(solution)) - solution @ shared
        direction, error = residual, residual.square().sum(1, keepdim=True)
        for _ in range(ROUNDS):
            image = summed((1 - unseen) * dots(direction)) + direction @ shared
            length = error / ((direction * image).sum(1, keepdim=True) + 1e-20)
            solution += length * direction
            residual = residual - length * image
            last, error = error, residual.square().sum(1, keepdim=True)
            direction = residual + error / (last + 1e-20) * direction
        return solution
