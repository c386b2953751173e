"""Each method's loss, as its derivative by the logit, which is all that training needs of it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from butfor_trainer.fitting.sparse import SparsePairs

Slopes = Callable[[Tensor, Tensor], Tensor]  # from logits and rewards


def cross_entropy(logits: Tensor, rewards: Tensor) -> Tensor:
    """The log loss's derivative, σ(logit) − reward. It overwrites the logits."""
    return logits.sigmoid_().sub_(rewards)


def bandit(translation: float) -> Slopes:
    """BanditNet's (λ − reward) · π(i | u), π being σ(logit). Its 1/π_c comes in as a weight."""

    def slopes(logits: Tensor, rewards: Tensor) -> Tensor:
        policy = logits.sigmoid_()
        return (translation - rewards) * policy * (1 - policy)

    return slopes


def pairwise(logits: Tensor, _: Tensor) -> Tensor:
    """BPR's −ln σ(liked − other), with the liked rows first and the others in the same order."""
    liked, other = logits.chunk(2)
    slopes = (other - liked).sigmoid_()
    return torch.cat([-slopes, slopes])


@dataclass(frozen=True)
class Minibatch:
    """One step's rows. All but `pairs` are in the pairs' order."""

    pairs: SparsePairs
    rewards: Tensor
    contexts: Tensor
    weights: Tensor | None = None
    sampling: Tensor | None = None  # Impressions.offset

    @torch.no_grad()
    def gradients(self, tables: tuple[Tensor, Tensor, Tensor], loss: Slopes) -> list[Tensor]:
        """The summed loss's gradient by each table, touching only these rows."""
        users, items, offsets = (table.detach() for table in tables)
        logits = self.pairs.dots(users, items).add_(offsets.index_select(0, self.contexts))
        if self.sampling is not None:
            logits += self.sampling
        if loss is pairwise:
            given = torch.empty_like(logits).index_copy_(0, self.pairs.order.long(), logits)
            slopes = loss(given, self.rewards)[self.pairs.order]
        else:
            slopes = loss(logits, self.rewards)
        if self.weights is not None:
            slopes *= self.weights
        return [
            self.pairs.sum_by_user(slopes, items),
            self.pairs.sum_by_item(slopes, users),
            torch.zeros_like(offsets).index_add_(0, self.contexts, slopes),
        ]
