"""The training loop.

A step takes a fixed share of the data, not a fixed number of rows. The tables hold only the ids that the data
names, so a step touches that share of their rows at the least, and one learning rate suits every data set.
"""

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from butfor.arrays import Floats
from butfor_trainer import distributed
from butfor_trainer.data.dataset import Impressions, count_across_ranks
from butfor_trainer.fitting.losses import Minibatch, Slopes
from butfor_trainer.fitting.network import Network, Penalties
from butfor_trainer.fitting.optimisers import Adam, Momentum
from butfor_trainer.fitting.sparse import SparsePairs

Optimiser = Literal["adam", "sgd"]

CHECKS = 12  # looks at the held-out rows, spread over the steps
PATIENCE = 4  # checks without a gain before stopping


@dataclass(frozen=True)
class Epoch:
    """One pass over the rows."""

    minibatches: list[Minibatch]
    rows: int  # of all ranks

    @classmethod
    def of(cls, network: Network, rows: Impressions, weights: Floats | None, seed: int) -> "Epoch":
        """Deal the rows into minibatches at random."""
        total = count_across_ranks(rows)
        parts = minibatches_in_an_epoch(total)
        lots = np.random.default_rng(seed).integers(parts, size=len(rows), dtype=np.uint8)
        members = (np.flatnonzero(lots == part) for part in range(parts))
        made = [minibatch(network, rows[m], None if weights is None else weights[m]) for m in members]
        return cls(made, total)


def minibatches_in_an_epoch(rows: int) -> int:
    """From 4 to 16, with at least 16,000 rows in each where there are enough."""
    return min(max(rows // 16_000, 4), 16)


def minibatch(network: Network, rows: Impressions, weights: Floats | None = None) -> Minibatch:
    """These rows, sorted for the network's sparse products."""
    pairs = SparsePairs(*network.rows(rows), network.shape)

    def ordered(values: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
        return torch.tensor(values, dtype=dtype)[pairs.order]

    return Minibatch(
        pairs,
        ordered(rows.reward, torch.uint8),
        ordered(rows.context, torch.int32),
        None if weights is None else ordered(weights, torch.float32),
        ordered(rows.offset, torch.float32) if rows.offset.any() else None,
    )


def set_gradients(network: Network, minibatch: Minibatch, loss: Slopes, penalties: Penalties, share: float) -> None:
    """Set the gradients of the whole objective, estimated from a minibatch that is this share of the rows.

    The sparse part is by hand; autograd only takes it from the assembled tables to their parts.
    """
    network.zero_grad()
    tables = network.tables()
    gradients = [distributed.all_reduce(gradient).div_(share) for gradient in minibatch.gradients(tables, loss)]
    torch.autograd.backward(tables, gradients)
    network.add_penalty_gradients(penalties)


def descend(
    network: Network, epochs: Callable[[], Epoch], loss: Slopes, penalties: Penalties, optimiser: Optimiser
) -> Iterator[int]:
    """Train the network. It pauses CHECKS times, to say how many checks have passed."""
    epoch = epochs()
    parameters = [p for p in network.parameters() if p.numel() and p.requires_grad]
    stepper = Adam(parameters) if optimiser == "adam" else Momentum(parameters, epoch.rows)
    steps = stepper.steps
    for step in range(steps):
        turn = step % len(epoch.minibatches)
        if step and not turn:
            epoch = epochs()
        set_gradients(network, epoch.minibatches[turn], loss, penalties, 1 / len(epoch.minibatches))
        stepper.step(step)
        if (step + 1) % (steps // CHECKS) == 0:
            yield (step + 1) * CHECKS // steps


def stop_early(network: Network, checks: Iterator[int], held_out_loss: Callable[[], float]) -> tuple[int, float]:
    """Leaves the network as it was at its best check. Returns that check and its loss."""
    best, lowest, state = 0, math.inf, None
    for check in checks:
        if (loss := held_out_loss()) < lowest:
            best, lowest, state = check, loss, copy.deepcopy(network.state_dict())
        elif check - best >= PATIENCE:
            break
    if state is not None:
        network.load_state_dict(state)
    return best, lowest
