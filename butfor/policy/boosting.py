"""Boosts change the order of items, and never their scores."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
import orjson

from butfor.arrays import Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.policy.filters import passing
from butfor.policy.item_set import ItemSet
from butfor.policy.placement import Boost

MOST_PARTS = 8


class Boosting:
    """What some boosts together do to one catalogue's items."""

    def __init__(self, catalogue: Catalogue, boosts: Sequence[Boost]) -> None:
        self.factors = np.ones(len(catalogue.ids))
        for boost in boosts:
            self.factors[passing(catalogue, orjson.loads(boost.filter))] *= boost.factor
        self._parts = WeakKeyDictionary[ItemSet, list[ItemSet]]()
        self._twins = WeakKeyDictionary[ItemSet, ItemSet]()

    def applied(self, scores: Floats, indices: Ints) -> Floats:
        """What to order these items by. A factor above 1 raises a negative score too."""
        factors = self.factors[indices]
        return np.where(scores > 0, scores * factors, scores / factors)

    def reordered(self, indices: Sequence[int] | Ints) -> list[int]:
        """For a list that has an order and no scores. Its nth item counts as 1/n."""
        items = np.array(indices, int)
        ordered: list[int] = items[np.argsort(np.arange(1, len(items) + 1) / self.factors[items], stable=True)].tolist()
        return ordered

    def twin(self, items: ItemSet) -> ItemSet:
        """The same items as another set, which lasts for as long as both this and theirs do."""
        return self._twins.get(items) or self._twins.setdefault(items, ItemSet(items.indices))

    def parts(self, items: ItemSet) -> list[ItemSet]:
        """A set, split by factor. Within a part boosts change nothing, so the best of all are among each part's best.
        Past MOST_PARTS, factors that are next to each other share one."""
        if items not in self._parts:
            levels = self._levels.take(items.indices)
            present = np.flatnonzero(np.bincount(levels))
            runs = np.array_split(present, min(len(present), MOST_PARTS)) if len(present) else []
            shares = (items.indices[(levels >= int(run[0])) & (levels <= int(run[-1]))] for run in runs)
            self._parts[items] = [ItemSet(each, whole=len(items.indices)) for each in shares]
        return self._parts[items]

    @cached_property
    def _levels(self) -> Ints:
        """Each item's place among the distinct factors."""
        distinct = np.unique(self.factors)
        return distinct.searchsorted(self.factors).astype(np.min_scalar_type(len(distinct)))
