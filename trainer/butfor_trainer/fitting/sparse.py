"""The three sparse products that all fitting comes down to, and the choice of ids that get a row in a table."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from butfor.arrays import Floats, Ints

_CHUNK = 2048  # pairs whose vectors fit in the processor's cache


class ObservedIds:
    """The users, or the items, that occur in the data, each with its row in a table that is being fitted.

    Other ids get no row, so that a step costs only what the data touches. The last row is for the unknown id, and
    stands for every id that has no row too.
    """

    def __init__(self, counts: Floats) -> None:
        """Choose the ids from how often each occurs. `counts` ends with an entry for the unknown id."""
        unknown = len(counts) - 1
        self.ids = np.append(np.flatnonzero(counts[:unknown]), unknown)  # the id of each row
        self.row_of_id = np.full(len(counts), len(self.ids) - 1, np.int32)
        self.row_of_id[self.ids] = np.arange(len(self.ids))

    def __len__(self) -> int:
        return len(self.ids)


class SparsePairs:
    """Pairs of a user's and an item's table row, sorted once for the products of every step.

    The pairs are held in order of user. Weights that are passed in and products that come out are in that order too,
    and `order` gives the index that each pair had in the arguments.

    With the pairs sorted by user, and by item as well, adding each pair's share to its row needs no scattered writes.
    That is several times faster than `index_add_`, and gives the same sum on any number of threads.
    """

    def __init__(self, users: Ints, items: Ints, shape: tuple[int, int]) -> None:
        """Sort the pairs. `shape` is the number of rows in the users' table and in the items'."""
        user_rows, item_rows = shape
        by_user = torch.from_numpy(users.astype(np.int32)).sort(stable=True)
        self.order = by_user.indices.int()
        self.users = by_user.values
        self.items = torch.from_numpy(items.astype(np.int32))[self.order]
        self._user_starts = _starts(self.users, user_rows)
        self._chunks = list(zip(self.users.split(_CHUNK), self.items.split(_CHUNK), strict=True))  # type: ignore[no-untyped-call]

        by_item = self.items.sort(stable=True)
        self._item_order = by_item.indices.int()
        self._users_in_item_order = self.users[self._item_order]
        self._item_starts = _starts(by_item.values, item_rows)

    def dots(self, users: Tensor, items: Tensor) -> Tensor:
        """Return ⟨users[u], items[i]⟩ for each pair (u, i), given the two tables of vectors."""
        ones = torch.ones(users.shape[1])  # a product with these is faster than `sum`
        dots = []
        for user_rows, item_rows in self._chunks:
            dots.append(users.index_select(0, user_rows).mul_(items.index_select(0, item_rows)) @ ones)
        return dots[0] if len(dots) == 1 else torch.cat(dots)

    def sum_by_user(self, weights: Tensor, items: Tensor) -> Tensor:
        """Return a table whose row u is Σ weight · items[i] over the pairs (u, i), given each pair's weight."""
        return embedding_bag(self.items, items, self._user_starts, mode="sum", per_sample_weights=weights)

    def sum_by_item(self, weights: Tensor, users: Tensor) -> Tensor:
        """Return a table whose row i is Σ weight · users[u] over the pairs (u, i), given each pair's weight."""
        reordered = weights.index_select(0, self._item_order)
        return embedding_bag(
            self._users_in_item_order, users, self._item_starts, mode="sum", per_sample_weights=reordered
        )


def _starts(sorted_rows: Tensor, row_count: int) -> Tensor:
    """Return where the pairs of each table row start."""
    return torch.searchsorted(sorted_rows, torch.arange(row_count, dtype=torch.int32), out_int32=True)
