"""Training over several processes, which torchrun calls *ranks*.

Only the data is sharded. Every rank holds all the tables, and whatever is summed over the data is summed over all
ranks, so all of them take the same steps and make the same choices.

A function that is named `all_…` or `…_across_ranks` is a *collective*: every rank must call it, in the same order, or
the others wait for ever. The same holds wherever a docstring says that every rank must make a call. Without torchrun
there is one rank, and the collectives here only return what they were given.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from numpy.typing import NDArray

T = TypeVar("T")


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other ranks for the length of the block, if torchrun has started this process."""
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    dist.init_process_group("gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def world_size() -> int:
    """Return the number of ranks, which is 1 without torchrun."""
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    """Return this process's number among the ranks, counted from 0.

    Rank 0 publishes the model.
    """
    return dist.get_rank() if dist.is_initialized() else 0


def all_reduce(tensor: torch.Tensor) -> torch.Tensor:
    """Replace the tensor's values with their sums over all ranks, in place, and return the same tensor."""
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor


def sum_across_ranks(values: Any) -> NDArray[np.float64]:
    """Sum a number, or an array element by element, over all ranks, and return the result as a new array."""
    return all_reduce(torch.tensor(values, dtype=torch.float64)).numpy()


def all_gather(part: T) -> list[T]:
    """Send a picklable object to every rank, and return all the ranks' objects in order of rank.

    A rank is one of torchrun's processes, and every rank must call this.
    """
    parts = [part] * world_size()
    if dist.is_initialized():
        dist.all_gather_object(parts, part)
    return parts


def all_take_first(value: T) -> T:
    """Return rank 0's value on every rank, so that all agree on something that each has read for itself."""
    return all_gather(value)[0]


def all_to_all(parts: Sequence[T]) -> list[T]:
    """Send `parts[r]` to each rank r, and return what each rank has sent to this one, in order of sender."""
    if not dist.is_initialized():
        return list(parts)
    received = []
    for sender in range(world_size()):
        inbox = [parts[sender]]  # a placeholder, which the scatter overwrites
        dist.scatter_object_list(inbox, list(parts) if sender == rank() else None, sender)
        received.append(inbox[0])
    return received
