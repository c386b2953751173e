"""The two update rules, each with its number of steps and a rate that falls linearly over them.

They call torch's functional forms: its optimiser classes load the compiler, which takes longer than a small fit.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd


class Adam:
    """With short memories, as a fit takes few and large steps."""

    steps = 192

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = list(parameters)
        self._means, self._squares = ([torch.zeros_like(each) for each in parameters] for _ in range(2))
        self._steps_taken = [torch.zeros(()) for _ in parameters]

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Move the parameters by their gradients. `number` counts from 0."""
        rate = 0.06 * (1 - number / self.steps)
        adam(
            self._parameters,
            _gradients(self._parameters),
            self._means,
            self._squares,
            [],
            self._steps_taken,
            fused=True,
            lr=rate,
            beta1=0.8,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )


class Momentum:
    """The paper's: SGD on the mean loss, with momentum."""

    steps = 768

    def __init__(self, parameters: Sequence[Tensor], rows: int) -> None:
        self._parameters = list(parameters)
        self._velocities: list[Tensor | None] = [torch.zeros_like(each) for each in parameters]
        self._first_rate = 3 / max(rows, 1000)

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Move the parameters by their gradients. `number` counts from 0."""
        rate = self._first_rate * (1 - number / self.steps)
        sgd(
            self._parameters,
            _gradients(self._parameters),
            self._velocities,
            lr=rate,
            momentum=0.9,
            dampening=0,
            weight_decay=0,
            nesterov=False,
            maximize=False,
        )


def _gradients(parameters: Sequence[Tensor]) -> list[Tensor]:
    return [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
