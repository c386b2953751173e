"""The first step: which items a request may be shown. Every rule applies here, before ranking and exploration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np
import orjson

from butfor.arrays import Bools, Ints
from butfor.catalogue.attributes import attribute, label
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN, hashes
from butfor.policy.query import Condition, Rules, Values

FEW_EXCLUSIONS = 64  # more than a search can cheaply fetch and throw away


@dataclass(frozen=True, eq=False)
class ItemSet:
    """Some of the catalogue's items. Requests with the same filter share one set, and so one search."""

    indices: Ints  # in ascending order
    _marks: list[Bools] = field(default_factory=list, init=False, repr=False)  # kept once asked for

    @classmethod
    def where(cls, marks: Bools) -> Self:
        """The items that are marked, given a mark for each in the catalogue."""
        return cls(np.flatnonzero(marks).astype(np.int32))

    def marks(self, size: int) -> Bools:
        """The inverse of `where`, for a catalogue of this size."""
        if not self._marks:
            self._marks.append(_marked(self.indices, size))
        return self._marks[0]

    def locate(self, indices: Ints) -> Ints:
        """Where each of these items stands in the set, or UNKNOWN."""
        if not len(self.indices):
            return np.full(len(indices), UNKNOWN)
        places = self.indices[:-1].searchsorted(indices.astype(self.indices.dtype))
        return np.where(self.indices[places] == indices, places, UNKNOWN)


@dataclass(frozen=True, slots=True)
class Eligible:
    """The items that one request may be shown: a set that others may share, less a few of its items."""

    base: ItemSet
    excluded: Sequence[int] = ()  # item indices, in ascending order

    def __len__(self) -> int:
        return len(self.base.indices) - len(self.excluded)

    def __getitem__(self, place: int) -> int:
        for index in self.excluded:
            if index > self.base.indices[place]:
                break
            place += 1
        return int(self.base.indices[place])

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Item indices drawn uniformly, with replacement."""
        places = rng.integers(len(self), size=count)
        return np.array([self[place] for place in places]) if self.excluded else self.base.indices[places]

    def among(self, indices: Ints) -> list[int]:
        """Those of these items that are eligible, in the given order and each once."""
        in_base = indices[self.base.locate(indices) != UNKNOWN].tolist()
        return [index for index in dict.fromkeys(in_base) if index not in self.excluded]


class Eligibility:
    """Applies requests' rules to one catalogue."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.available = ItemSet.where(catalogue.available)
        # Not a bound method, whose cycle would keep each old catalogue until a full collection.
        self._filtered = lru_cache(maxsize=64)(lambda key: ItemSet.where(_passing(catalogue, orjson.loads(key))))

    def under(self, rules: Rules) -> Eligible:
        """The available items that pass every rule."""
        items = self.available
        if rules.filter:
            items = self._filtered(orjson.dumps(rules.filter, option=orjson.OPT_SORT_KEYS))
        if rules.candidates is not None:
            items = ItemSet(items.indices[self._places(items, rules.candidates)])
        if not rules.exclude:
            return Eligible(items)
        places = self._places(items, rules.exclude)
        if len(places) > FEW_EXCLUSIONS:
            return Eligible(ItemSet(np.delete(items.indices, places)))
        return Eligible(items, items.indices[places].tolist())

    def _places(self, items: ItemSet, item_ids: Iterable[str]) -> Ints:
        places = items.locate(self.catalogue.ids.find(item_ids))
        return np.unique(places[places != UNKNOWN])


def _passing(catalogue: Catalogue, conditions: Mapping[str, Condition]) -> Bools:
    """The available items that meet every condition of a filter."""
    passes = catalogue.available.copy()
    for name, condition in conditions.items():
        column = attribute(catalogue.attributes, name)
        if "any" in condition:
            passes &= _marked(column.rows_with(_tokens(name, condition["any"])), len(passes))
        if "not" in condition:
            passes &= ~_marked(column.rows_with(_tokens(name, condition["not"])), len(passes))
        if (bounds := _bounds(condition)) != (-np.inf, np.inf):
            passes &= _marked(column.rows_between(*bounds), len(passes))
    return passes


def _tokens(name: str, values: Values) -> Ints:
    return hashes(label(name, value) for value in (values if isinstance(values, list) else [values]))


def _bounds(condition: Condition) -> tuple[float, float]:
    low, high = condition.get("gte", -np.inf), condition.get("lte", np.inf)
    if "gt" in condition:
        low = max(low, np.nextafter(condition["gt"], np.inf))
    if "lt" in condition:
        high = min(high, np.nextafter(condition["lt"], -np.inf))
    return low, high


def _marked(rows: Ints, size: int) -> Bools:
    marks = np.zeros(size, bool)
    marks[rows] = True
    return marks
