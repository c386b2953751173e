"""Which items a request may be shown. Every rule applies here, before ranking and exploration."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from butfor.arrays import Bools, Ints
from butfor.attributes import attribute, label
from butfor.catalogue import Catalogue
from butfor.ids import UNKNOWN, hashes

MAX_K = 100  # the longest list
FEW_EXCLUSIONS = 64  # more than a search can cheaply fetch and throw away


@dataclass(frozen=True, eq=False)
class Shelf:
    """Slots in order. Requests with the same filter share a shelf, and so one search."""

    slots: Ints

    def places(self, slots: Ints) -> Ints:
        """Where each slot stands on the shelf, or UNKNOWN."""
        if not len(self.slots):
            return np.full(len(slots), UNKNOWN)
        places = self.slots[:-1].searchsorted(slots.astype(self.slots.dtype))
        return np.where(self.slots[places] == slots, places, UNKNOWN)


@dataclass(frozen=True, slots=True)
class Eligible:
    """A shelf less a few of its slots, which are in order."""

    shelf: Shelf
    excluded: Sequence[int] = ()

    def __len__(self) -> int:
        return len(self.shelf.slots) - len(self.excluded)

    def __getitem__(self, place: int) -> int:
        for slot in self.excluded:
            if slot > self.shelf.slots[place]:
                break
            place += 1
        return int(self.shelf.slots[place])

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Uniformly, with replacement."""
        places = rng.integers(len(self), size=count)
        return np.array([self[p] for p in places]) if self.excluded else self.shelf.slots[places]

    def among(self, slots: Ints) -> list[int]:
        """Those that are eligible, in the given order and each once."""
        shelved = slots[self.shelf.places(slots) != UNKNOWN].tolist()
        return [slot for slot in dict.fromkeys(shelved) if slot not in self.excluded]


class Rules:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.everything = Shelf(_slots(catalogue.available))
        # Not a bound method, whose cycle would keep each old catalogue until a full collection.
        self._filtered = lru_cache(maxsize=64)(lambda key: Shelf(_slots(passing(catalogue, orjson.loads(key)))))

    def for_request(self, request: Mapping[str, Any]) -> Eligible:
        """Takes a request as it is logged, so that a replay finds the same items."""
        shelf = self.everything
        if conditions := request.get("filter"):
            shelf = self._filtered(orjson.dumps(conditions, option=orjson.OPT_SORT_KEYS))
        if "candidates" in request:
            shelf = Shelf(shelf.slots[self._places(shelf, request["candidates"])])
        exclude = [*request.get("exclude", ()), *request.get("seen", ())]
        if "similar_to" in request:
            exclude.append(request["similar_to"])
        if not exclude:
            return Eligible(shelf)
        places = self._places(shelf, exclude)
        if len(places) > FEW_EXCLUSIONS:
            return Eligible(Shelf(np.delete(shelf.slots, places)))
        return Eligible(shelf, shelf.slots[places].tolist())

    def _places(self, shelf: Shelf, item_ids: Iterable[str]) -> Ints:
        places = shelf.places(self.catalogue.ids.find(item_ids))
        return np.unique(places[places != UNKNOWN])


def passing(catalogue: Catalogue, conditions: Mapping[str, Any]) -> Bools:
    """The available items that meet every condition of a filter."""
    passes = catalogue.available.copy()
    for name, tests in conditions.items():
        column = attribute(catalogue.attributes, name)
        for test in "any", "not":
            if (wanted := tests.get(test)) is not None:
                members = wanted if isinstance(wanted, list) else [wanted]
                tokens = hashes(label(name, member) for member in members)
                has = _marked(column.rows_with(tokens), len(passes))
                passes &= has if test == "any" else ~has
        if (bounds := _bounds(tests)) != (-np.inf, np.inf):
            passes &= _marked(column.rows_between(*bounds), len(passes))
    return passes


def _bounds(tests: Mapping[str, Any]) -> tuple[float, float]:
    low, high = tests.get("gte", -np.inf), tests.get("lte", np.inf)
    if "gt" in tests:
        low = max(low, np.nextafter(tests["gt"], np.inf))
    if "lt" in tests:
        high = min(high, np.nextafter(tests["lt"], -np.inf))
    return low, high


def _marked(rows: Ints, size: int) -> Bools:
    marks = np.zeros(size, bool)
    marks[rows] = True
    return marks


def _slots(marks: Bools) -> Ints:
    return np.flatnonzero(marks).astype(np.int32)
