"""Training over several processes, the *ranks* of torchrun. Alone, each function here changes nothing.

Only the data is sharded. Every rank holds all the tables, and whatever is summed over the data is summed
over all ranks, so all take the same steps and make the same choices. Each function named for that is a
collective: every rank must call it, in the same order, or the others wait for ever.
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
    """Join the other ranks, if torchrun has started this process."""
    if "WORLD_SIZE" not in os.environ:
        yield
        return
    dist.init_process_group("gloo")
    try:
        yield
    finally:
        dist.destroy_process_group()


def world_size() -> int:
    """How many ranks there are."""
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    """This process's number. Rank 0 publishes the model."""
    return dist.get_rank() if dist.is_initialized() else 0


def all_reduce(tensor: torch.Tensor) -> torch.Tensor:
    """Sum over all ranks, in place."""
    if dist.is_initialized():
        dist.all_reduce(tensor)
    return tensor


def sum_across_ranks(values: Any) -> NDArray[np.float64]:
    """An all-reduce of a number or an array."""
    return all_reduce(torch.tensor(values, dtype=torch.float64)).numpy()


def all_gather(part: T) -> list[T]:
    """Every rank's part, in order of rank."""
    parts = [part] * world_size()
    if dist.is_initialized():
        dist.all_gather_object(parts, part)
    return parts


def all_to_all(parts: Sequence[T]) -> list[T]:
    """Given a part for each rank: what each rank has for this one."""
    if not dist.is_initialized():
        return list(parts)
    received = [[each] for each in parts]
    for sender, theirs in enumerate(received):
        dist.scatter_object_list(theirs, list(parts) if sender == rank() else None, sender)
    return [each for [each] in received]
