"""Impressions as the minibatches that the training loop steps on, and the gradient of the loss on one of them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from butfor.arrays import Floats
from butfor_trainer.data.dataset import Impressions, count_across_ranks
from butfor_trainer.fitting.losses import LossDerivative, pairwise
from butfor_trainer.fitting.network import FactorisationNetwork, LogitTables
from butfor_trainer.fitting.sparse import SparsePairs

MIN_MINIBATCHES = 4
MAX_MINIBATCHES = 16
MIN_ROWS_PER_MINIBATCH = 16_000  # where there are enough rows


@dataclass(frozen=True)
class Minibatch:
    """The rows of one step. Each tensor has a value for each row, in the order of `pairs`."""

    pairs: SparsePairs
    rewards: Tensor
    contexts: Tensor  # see Impressions.context
    weights: Tensor | None = None  # None where all are 1
    sampling_offsets: Tensor | None = None  # see Impressions.offset; None where all are 0

    @classmethod
    def from_rows(cls, network: FactorisationNetwork, rows: Impressions, weights: Floats | None = None) -> Self:
        """Build a minibatch of all these impressions, sorted for the sparse products with the network's tables."""
        user_rows, item_rows = network.table_rows(rows)
        pairs = SparsePairs(user_rows, item_rows, network.table_heights)

        def in_pair_order(values: NDArray[Any], dtype: torch.dtype) -> Tensor:
            return torch.tensor(values, dtype=dtype)[pairs.order]

        return cls(
            pairs=pairs,
            rewards=in_pair_order(rows.reward, torch.uint8),
            contexts=in_pair_order(rows.context, torch.int32),
            weights=None if weights is None else in_pair_order(weights, torch.float32),
            sampling_offsets=in_pair_order(rows.offset, torch.float32) if rows.offset.any() else None,
        )

    @torch.no_grad()
    def gradients(self, tables: LogitTables, loss: LossDerivative) -> LogitTables:
        """Return the gradient of the loss, summed over this minibatch's rows, by each of the three `tables`."""
        users, items, intercepts = (table.detach() for table in tables)
        logits = self.pairs.dots(users, items).add_(intercepts.index_select(0, self.contexts))
        if self.sampling_offsets is not None:
            logits += self.sampling_offsets

        if loss is pairwise:  # it matches rows up by the order in which they were given
            as_given = torch.empty_like(logits).index_copy_(0, self.pairs.order.long(), logits)
            derivatives = loss(as_given, self.rewards)[self.pairs.order]
        else:
            derivatives = loss(logits, self.rewards)
        if self.weights is not None:
            derivatives *= self.weights

        return LogitTables(
            users=self.pairs.sum_by_user(derivatives, items),
            items=self.pairs.sum_by_item(derivatives, users),
            intercepts=torch.zeros_like(intercepts).index_add_(0, self.contexts, derivatives),
        )


@dataclass(frozen=True)
class Epoch:
    """The minibatches of one pass over the rows."""

    minibatches: list[Minibatch]
    row_count: int  # of all ranks

    @classmethod
    def deal(cls, network: FactorisationNetwork, rows: Impressions, *, weights: Floats | None, seed: int) -> Self:
        """Deal the rows, with their weights if they have any, into minibatches at random.

        Under torchrun, every rank must call this, and each gets the same number of minibatches.
        """
        row_count = count_across_ranks(rows)
        minibatch_count = minibatches_in_an_epoch(row_count)
        assignments = np.random.default_rng(seed).integers(minibatch_count, size=len(rows), dtype=np.uint8)
        minibatches = []
        for number in range(minibatch_count):
            members = np.flatnonzero(assignments == number)
            member_weights = None if weights is None else weights[members]
            minibatches.append(Minibatch.from_rows(network, rows[members], member_weights))
        return cls(minibatches, row_count)


def minibatches_in_an_epoch(row_count: int) -> int:
    """Return how many minibatches to deal this many rows into: from 4 to 16, of at least 16,000 rows if possible."""
    return min(max(row_count // MIN_ROWS_PER_MINIBATCH, MIN_MINIBATCHES), MAX_MINIBATCHES)
