"""The processes that train together under torchrun; alone, each function here does nothing.

Only the log is sharded. Every process holds all the tables, and whatever is summed over the log is
summed over the team, so all take the same steps and make the same choices.
"""

from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

T = TypeVar("T")


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def add_up(tensor: torch.Tensor) -> torch.Tensor:
    """In place."""
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor


def total(values: Any) -> NDArray[np.float64]:
    return add_up(torch.tensor(values, dtype=torch.float64)).numpy()


def gather(part: T) -> list[T]:
    """Every process's part, in order of rank."""
    parts = [part] * size()
    if dist.is_initialized():
        dist.all_gather_object(parts, part)
    return parts
