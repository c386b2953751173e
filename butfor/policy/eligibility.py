"""The first step: which items a request may be shown. Every rule applies here, before ranking and exploration."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice

import numpy as np
import orjson

from butfor.arrays import Bools, Ints, marked
from butfor.catalogue.attributes import attribute
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.boosting import Boosting
from butfor.policy.filters import column_for, means_value, passing
from butfor.policy.item_set import ItemSet
from butfor.policy.placement import NO_PLACEMENT, Boost, Placement, as_key
from butfor.policy.query import Query, Rules

FEW_EXCLUSIONS = 64  # more than a search can cheaply fetch and throw away

Coded = tuple[tuple[str, tuple[int, ...]], ...]  # attributes, each with the codes of some of its values


@dataclass(slots=True)
class Eligible:
    """The items that one request may be shown: a set that others may share, less a few of its items."""

    base: ItemSet
    excluded: Sequence[int] = ()  # item indices, in ascending order
    boosting: Boosting | None = None  # which of them to favour
    pinned: Sequence[int] = ()  # among the excluded, as they have their positions; a ranker only scores them

    def __len__(self) -> int:
        return len(self.base.indices) - len(self.excluded)

    def __getitem__(self, place: int) -> int:
        for index in self.excluded:
            if index > self.base.indices[place]:
                break
            place += 1
        return int(self.base.indices[place])

    def __contains__(self, index: int) -> bool:
        place = bisect_left(indices := self.base.indices.data, index)
        return place < len(indices) and indices[place] == index and index not in self.excluded

    @property
    def key(self) -> ItemSet:
        """Under which to keep what holds for all requests with this base and these boosts."""
        return self.boosting.twin(self.base) if self.boosting else self.base

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Item indices drawn uniformly, with replacement."""
        places = rng.integers(len(self), size=count)
        return np.array([self[place] for place in places]) if self.excluded else self.base.indices[places]

    def among(self, indices: Ints) -> list[int]:
        """Those of these items that are eligible, in the given order and each once."""
        in_base = indices[self.base.locate(indices) != UNKNOWN].tolist()
        return [index for index in dict.fromkeys(in_base) if index not in self.excluded]

    def less_pinned(self, pinned: Sequence[int]) -> "Eligible":
        """Without these of its items."""
        return Eligible(self.base, sorted([*self.excluded, *pinned]), self.boosting, pinned)


class _Described:
    """What rules make of a catalogue's items whatever their stock, and so is kept over a change of that."""

    def __init__(self, catalogue: Catalogue) -> None:
        # Not bound methods, whose cycles would keep each old catalogue until a full collection.
        self.passing = lru_cache(maxsize=64)(partial(_passing, catalogue))
        self.boosting = lru_cache(maxsize=32)(partial(Boosting, catalogue))
        self.index_of = lru_cache(maxsize=4096)(partial(_index_of, catalogue))
        self.unknown_names = lru_cache(maxsize=64)(partial(_unknown_names, catalogue))


class Eligibility:
    """Applies requests' rules to one catalogue."""

    def __init__(self, catalogue: Catalogue, described: _Described | None = None) -> None:
        self.catalogue, self._described = catalogue, described or _Described(catalogue)
        self.available = ItemSet.where(catalogue.available)
        self._shared = lru_cache(maxsize=64)(partial(_shared, catalogue, self._described))
        self._lacking = lru_cache(maxsize=64)(partial(_lacking, catalogue))
        self.index_of, self.unknown_names = self._described.index_of, self._described.unknown_names

    def over(self, catalogue: Catalogue) -> "Eligibility":
        """For a later catalogue, with all that still holds."""
        if catalogue is self.catalogue:
            return self
        return Eligibility(catalogue, self._described if catalogue.differs_only_in_stock(self.catalogue) else None)

    def under(self, rules: Rules, boosts: tuple[Boost, ...] = ()) -> Eligible:
        """The available items that pass every rule."""
        return self._under(rules, boosts, self.catalogue.ids.find(rules.exclude).tolist() if rules.exclude else [])

    def for_each(self, queries: Sequence[Query]) -> list[Eligible]:
        """As `under`, with one look-up for all that a batch excludes."""
        ids = [id_ for query in queries for id_ in query.rules.exclude]
        found = iter(self.catalogue.ids.find(ids).tolist() if ids else ())
        return [self._under(each.rules, each.boosts, islice(found, len(each.rules.exclude))) for each in queries]

    def _under(self, rules: Rules, boosts: tuple[Boost, ...], unwanted: Iterable[int]) -> Eligible:
        items, boosting = self.available, self._described.boosting(boosts) if boosts else None
        if rules.filter or rules.placement.narrows or rules.same:
            placement = rules.placement if rules.placement.narrows else NO_PLACEMENT
            items = self._shared(placement, as_key(rules.filter), self._anchors_values(rules))
        if rules.candidates is not None or rules.only is not None:
            lists = (self.catalogue.meant_by(each) for each in (rules.candidates, rules.only) if each is not None)
            listed = set.intersection(*(set(self.catalogue.ids.find(each).tolist()) for each in lists))
            return Eligible(ItemSet(np.array(self._within(items, listed.difference(unwanted)), np.int32)), (), boosting)
        excluded = self._within(items, set(unwanted)) if rules.exclude else []
        if len(excluded) > FEW_EXCLUSIONS:
            return Eligible(ItemSet(np.delete(items.indices, items.locate(np.array(excluded)))), (), boosting)
        return Eligible(items, excluded, boosting)

    def lacking(self, eligible: Eligible, values: Coded, taken: Sequence[int]) -> Eligible:
        """Those of these items that have none of the values, and are not taken."""
        items = self._lacking(eligible.base, values)
        excluded = Eligible(items).among(np.array([*eligible.excluded, *taken], int))
        return Eligible(items, sorted(excluded), eligible.boosting)

    def _anchors_values(self, rules: Rules) -> Coded:
        if not rules.same:
            return ()
        anchor = self.index_of(rules.anchor)
        return tuple((name, tuple(column_for(self.catalogue, name).codes_of(anchor))) for name in rules.same)

    def _within(self, shared: ItemSet, indices: set[int]) -> list[int]:
        """Those that are in the set, in order."""
        marks = shared.marks(len(self.catalogue.ids)).data
        return sorted([index for index in indices if index != UNKNOWN and marks[index]])


def _index_of(catalogue: Catalogue, item_id: str) -> int:
    return int(catalogue.ids.find(catalogue.meant_by([item_id]))[0])


def _unknown_names(catalogue: Catalogue, names: tuple[str, ...], boosts: tuple[Boost, ...]) -> list[str]:
    """Those of these attributes, and of the ones that the boosts name, that no item has."""
    named = dict.fromkeys([*names, *(name for boost in boosts for name in orjson.loads(boost.filter))])
    return [n for n in named if not (len(attribute(catalogue.attributes, n).rows) or means_value(catalogue, n))]


def _shared(catalogue: Catalogue, described: _Described, *rules: Hashable) -> ItemSet:
    return ItemSet.where(catalogue.available & described.passing(*rules))


def _passing(catalogue: Catalogue, placement: Placement, conditions: bytes, same: Coded) -> Bools:
    """By the rules that are not about one user."""
    stored = placement.fields
    passes = passing(catalogue, orjson.loads(conditions))
    passes &= passing(catalogue, stored.get("filter", {})) & ~_named(catalogue, stored.get("exclude", ()))
    if "candidates" in stored:
        passes &= _named(catalogue, stored["candidates"])
    for name, codes in same:
        passes &= _having(catalogue, name, codes)
    return passes


def _lacking(catalogue: Catalogue, items: ItemSet, values: Coded) -> ItemSet:
    has_one = np.logical_or.reduce([_having(catalogue, name, codes) for name, codes in values])
    return ItemSet(items.indices[~has_one[items.indices]])


def _having(catalogue: Catalogue, name: str, codes: Sequence[int]) -> Bools:
    column = column_for(catalogue, name)
    return marked(column.rows_with(column.distinct_tokens[list(codes)]), len(catalogue.ids))


def _named(catalogue: Catalogue, item_ids: Sequence[str]) -> Bools:
    indices = catalogue.ids.find(catalogue.meant_by(item_ids))
    return marked(indices[indices != UNKNOWN], len(catalogue.ids))
