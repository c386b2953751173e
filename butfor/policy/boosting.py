"""Boosts, which change the order of items and never their scores."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.policy.filters import items_passing
from butfor.policy.item_set import ItemSet
from butfor.policy.placement import BoostRule

MOST_PARTS = 8  # each part of a set takes a search of its own


def boosted(merit: Any, factor: Any) -> Any:
    """Apply a boost's factor to a merit, which is the number by which an item is ordered in a list.

    The arguments may be numbers or arrays.

    A positive merit is multiplied by the factor and a negative one divided, so a factor above 1 raises both.
    """
    return np.maximum(merit, 0) * factor + np.minimum(merit, 0) / factor


class Boosting:
    """The factor that some boosts together give each item of one catalogue.

    `key` is equal for those that give the same factors in that catalogue.
    """

    def __init__(self, catalogue: Catalogue, boosts: Sequence[BoostRule], market: str | None = None) -> None:
        """Work the factors out. A boost by `value` goes by the offers of the `market`, if one is given."""
        self.key = tuple(boosts), market
        self.factors = np.ones(len(catalogue.ids))  # by item index
        for boost in boosts:
            self.factors[items_passing(catalogue, boost.filter, market)] *= boost.factor

    def apply(self, merits: Floats, indices: Ints) -> Floats:
        """Return the `boosted` merits of the items `indices`, given their plain ones in an array of the same shape."""
        boosted_merits: Floats = boosted(merits, self.factors.take(indices))
        return boosted_merits

    def split(self, items: ItemSet) -> list[ItemSet]:
        """Split a set of items into parts by their factor, so that each part can be searched by itself.

        Within a part boosts change nothing, so the best items of the whole are among the best of its parts. Beyond
        MOST_PARTS distinct factors, those that are next to each other share a part.
        """
        indices = items.indices
        levels = self._levels.take(indices)
        present = np.flatnonzero(np.bincount(levels))
        if not len(present):
            return []
        parts = []
        for number, run in enumerate(np.array_split(present, min(len(present), MOST_PARTS))):
            is_in_run = (levels >= int(run[0])) & (levels <= int(run[-1]))
            parts.append(items.subset(indices[is_in_run], (self.key, number), whole=items.size))
        return parts

    @cached_property
    def _levels(self) -> Ints:
        """Each item's place among the distinct factors, in ascending order."""
        distinct = np.unique(self.factors)
        return distinct.searchsorted(self.factors).astype(np.min_scalar_type(len(distinct)))
