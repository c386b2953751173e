"""Each method's loss, given as its derivative by the logit, which is all that training needs of it.

σ is the logistic function.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# From each row's logit and reward to the derivative of the loss by that logit. It may overwrite the logits.
LossDerivative = Callable[[Tensor, Tensor], Tensor]


def cross_entropy(logits: Tensor, rewards: Tensor) -> Tensor:
    """Return the log loss's derivative by each logit, σ(logit) − reward, overwriting the logits."""
    return logits.sigmoid_().sub_(rewards)


def bandit(translation: float) -> LossDerivative:
    """Return the derivative function of BanditNet's loss, (λ − reward) · π, where π = σ(logit) and λ is `translation`.

    The loss's other factor, one over the logging propensity, comes in as each row's weight.
    """

    def derivative(logits: Tensor, rewards: Tensor) -> Tensor:
        policy = logits.sigmoid_()
        return (translation - rewards) * policy * (1 - policy)

    return derivative


def pairwise(logits: Tensor, rewards: Tensor) -> Tensor:
    """Return the derivative of BPR's loss, −ln σ(liked − other), by each logit.

    The first half of the logits are the liked items', and the second half the other items', in the same order. The
    rewards are not used.
    """
    liked, other = logits.chunk(2)
    by_other = (other - liked).sigmoid_()
    return torch.cat([-by_other, by_other])
