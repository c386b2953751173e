"""The three row-sparse products that all fitting comes down to."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from butfor.arrays import Floats, Ints

_CHUNK = 2048  # pairs whose vectors fit in the processor's cache


class Met:
    """The users, or the items, that the data names. Only they get a row in a table that is being fitted, so that a step
    costs what the data touches. The last row is for the unknown id, and stands for all the others."""

    def __init__(self, counts: Floats) -> None:
        """From how often each id comes, with the unknown one last."""
        self.ids = np.append(np.flatnonzero(counts[:-1]), len(counts) - 1)
        self.row_of_id = np.full(len(counts), len(self.ids) - 1, np.int32)
        self.row_of_id[self.ids] = np.arange(len(self.ids))

    def __len__(self) -> int:
        return len(self.ids)


class SparsePairs:
    """Pairs of table rows, ordered by user, and by item too, once and for every step.

    With the order known, adding each pair's share to its row needs no scattered writes, which is
    several times faster than `index_add_` and gives the same sum on any number of threads.
    """

    def __init__(self, users: Ints, items: Ints, shape: tuple[int, int]) -> None:
        by_user = torch.from_numpy(users.astype(np.int32)).sort(stable=True)
        self.order = by_user.indices.int()  # the given place of each pair
        self.users = by_user.values
        self.items = torch.from_numpy(items.astype(np.int32))[self.order]
        by_item = self.items.sort(stable=True)
        self._by_item = by_item.indices.int()
        self._users_by_item = self.users[self._by_item]
        self._user_starts = _starts(self.users, shape[0])
        self._item_starts = _starts(by_item.values, shape[1])

    def dots(self, users: Tensor, items: Tensor) -> Tensor:
        """⟨users[u], items[i]⟩ for each pair."""
        chunks = zip(torch.split(self.users, _CHUNK), torch.split(self.items, _CHUNK), strict=True)
        ones = torch.ones(users.shape[1])  # a product with these is faster than `sum`
        return torch.cat([users.index_select(0, u).mul_(items.index_select(0, i)) @ ones for u, i in chunks])

    def sum_by_user(self, weights: Tensor, items: Tensor) -> Tensor:
        """Row u is Σ weight · items[i] over u's pairs."""
        return embedding_bag(self.items, items, self._user_starts, mode="sum", per_sample_weights=weights)

    def sum_by_item(self, weights: Tensor, users: Tensor) -> Tensor:
        """Row i is Σ weight · users[u] over i's pairs."""
        weights = weights.index_select(0, self._by_item)
        return embedding_bag(self._users_by_item, users, self._item_starts, mode="sum", per_sample_weights=weights)


def _starts(ordered: Tensor, rows: int) -> Tensor:
    return torch.searchsorted(ordered, torch.arange(rows, dtype=torch.int32), out_int32=True)
