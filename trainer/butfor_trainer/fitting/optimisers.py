"""The two update rules. They are a few lines each, and torch.optim takes two seconds to import."""

from collections.abc import Sequence

import torch
from torch import Tensor


class Adam:
    steps = 192

    def __init__(self, parameters: Sequence[Tensor], rows: int) -> None:
        self._state = [(p, torch.zeros_like(p), torch.zeros_like(p)) for p in parameters]

    @torch.no_grad()
    def step(self, number: int) -> None:
        rate = 0.06 * (1 - number / self.steps)
        rate *= (1 - 0.99 ** (number + 1)) ** 0.5 / (1 - 0.8 ** (number + 1))
        for parameter, mean, square in self._state:
            if (gradient := parameter.grad) is not None:
                mean.lerp_(gradient, 0.2)
                square.lerp_(gradient.square_(), 0.01)
                scale = torch.sqrt(square, out=gradient).add_(1e-8)
                parameter.addcdiv_(mean, scale, value=-rate)


class Momentum:
    """The paper's: SGD on the mean loss, with momentum and a rate that falls linearly."""

    steps = 768

    def __init__(self, parameters: Sequence[Tensor], rows: int) -> None:
        self._state = [(p, torch.zeros_like(p)) for p in parameters]
        self._rate = 3 / max(rows, 1000)

    @torch.no_grad()
    def step(self, number: int) -> None:
        for parameter, velocity in self._state:
            if parameter.grad is not None:
                velocity.mul_(0.9).add_(parameter.grad)
                parameter.sub_(velocity, alpha=self._rate * (1 - number / self.steps))
