"""The two update rules, each with its number of steps and a learning rate that falls linearly to zero over them.

The updates themselves are `torch.optim`'s functional forms. Its optimiser classes import torch's compiler, which costs
about a second and 45 MB. With them, a whole `butfor train --method cause-prod-c` on Coat took 20% more CPU time, and a
step on its tables 60% more (`python -m benchmarks.libraries_training optimisers`).
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

OptimiserName = Literal["adam", "sgd"]


class Adam:
    """The Adam optimiser, with short memories, since a fit takes few and large steps."""

    steps = 192
    _FIRST_RATE = 0.06

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self._parameters = list(parameters)
        self._mean_gradients = [torch.zeros_like(parameter) for parameter in parameters]
        self._mean_squares = [torch.zeros_like(parameter) for parameter in parameters]
        self._steps_taken = [torch.zeros(()) for _ in parameters]

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Update the parameters from their gradients, at the learning rate of step `number`, counted from 0."""
        adam(
            params=self._parameters,
            grads=_gradients(self._parameters),
            exp_avgs=self._mean_gradients,
            exp_avg_sqs=self._mean_squares,
            max_exp_avg_sqs=[],
            state_steps=self._steps_taken,
            fused=True,
            lr=self._FIRST_RATE * (1 - number / self.steps),
            beta1=0.8,
            beta2=0.99,
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
        )


class Momentum:
    """The CausE paper's optimiser: stochastic gradient descent on the mean loss, with momentum."""

    steps = 768
    _FIRST_RATE = 3  # for the mean loss
    _MIN_ROWS = 1000  # fewer count as this many, which bounds the rate

    def __init__(self, parameters: Sequence[Tensor], row_count: int) -> None:
        self._parameters = list(parameters)
        self._velocities: list[Tensor | None] = [torch.zeros_like(parameter) for parameter in parameters]
        self._first_rate = self._FIRST_RATE / max(row_count, self._MIN_ROWS)  # the gradients are of the summed loss

    @torch.no_grad()
    def step(self, number: int) -> None:
        """Update the parameters from their gradients, at the learning rate of step `number`, counted from 0."""
        sgd(
            params=self._parameters,
            d_p_list=_gradients(self._parameters),
            momentum_buffer_list=self._velocities,
            lr=self._first_rate * (1 - number / self.steps),
            momentum=0.9,
            dampening=0,
            weight_decay=0,
            nesterov=False,
            maximize=False,
        )


def _gradients(parameters: Sequence[Tensor]) -> list[Tensor]:
    """Return each parameter's gradient, or zeros for one that has none."""
    return [torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters]
