"""The policy's first step, which finds the items that a request may be shown.

Every rule on which items are allowed applies here, before ranking and exploration. So no later step can bring in an
item that a rule forbids.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice

import numpy as np

from butfor.arrays import Bools, Ints, mask_of
from butfor.bitmaps import Bitmaps
from butfor.catalogue.attributes import AttributeColumn, attribute
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.groups import GROUP
from butfor.catalogue.stamps import Stamp
from butfor.ids import UNKNOWN
from butfor.policy.boosting import Boosting
from butfor.policy.cache import LruCache
from butfor.policy.cap_codes import CapCodes
from butfor.policy.filters import VALUE, ItemFilter, items_passing, means_value, shared_column, value_conditions
from butfor.policy.item_set import ItemSet
from butfor.policy.placement import BoostRule
from butfor.policy.profiles import Profiles
from butfor.policy.query import Query

FEW_EXCLUSIONS = 64  # a search can cheaply fetch this many items more, and throw them away
CACHED_FILTERS = 64
CACHED_FOR_MARKETS = 1024  # pairs of a market and a filter, each of which takes a bit for every item
CACHED_BOOSTINGS = 64
CACHED_ITEM_IDS = 4096
CACHED_PROFILES = 16

AttributeCodes = tuple[tuple[str, tuple[int, ...]], ...]  # attributes' names, each with the codes of some of its values


@dataclass(slots=True)
class EligibleItems:
    """The items that one request may be shown: a set that other requests may share, less a few of its items.

    It reads as a sequence of item indices in ascending order.
    """

    base: ItemSet
    excluded: Sequence[int] = ()  # indices of items in `base`, in ascending order
    _base_indices: Ints | None = field(default=None, init=False)

    def __len__(self) -> int:
        return self.base.size - len(self.excluded)

    def __getitem__(self, place: int) -> int:
        if self._base_indices is None:
            self._base_indices = self.base.indices
        for index in self.excluded:
            if index > self._base_indices[place]:
                break
            place += 1
        return int(self._base_indices[place])

    def __contains__(self, index: int) -> bool:
        return index in self.base and index not in self.excluded

    def sample(self, count: int, rng: np.random.Generator) -> Ints:
        """Draw the indices of `count` eligible items uniformly, with replacement."""
        places = rng.integers(len(self), size=count)
        if self.excluded:
            return np.array([self[place] for place in places])
        return self.base.indices[places]

    def among(self, indices: Ints) -> list[int]:
        """Return those of the given item indices that are eligible, in the given order and each once."""
        in_base = indices[self.base.holds(indices)].tolist()
        return [index for index in dict.fromkeys(in_base) if index not in self.excluded]

    def without(self, indices: Iterable[int]) -> "EligibleItems":
        """Return a copy that lacks the given items, all of which must be eligible."""
        return EligibleItems(self.base, sorted([*self.excluded, *indices]))


class _DetailCaches:
    """What rules make of a catalogue's items whatever their stock. These caches outlive a change of stock."""

    def __init__(self) -> None:
        self.passing: LruCache[Bools] = LruCache(CACHED_FILTERS)
        self.passing_by_value: LruCache[Bitmaps] = LruCache(CACHED_FOR_MARKETS)
        self.boostings: LruCache[Boosting] = LruCache(CACHED_BOOSTINGS)
        self.cap_codes: LruCache[CapCodes] = LruCache(CACHED_PROFILES)
        self.indices: LruCache[int] = LruCache(CACHED_ITEM_IDS)
        self.unknown_attributes: LruCache[list[str]] = LruCache(CACHED_FILTERS)


class Eligibility:
    """The applier of requests' rules to one catalogue, with caches of what many requests have in common.

    `available` is the set of the items that may be shown in some market, or to a request that names none.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.available = ItemSet.where(catalogue.available_anywhere, key=catalogue.stamps.whole)
        self._details = _DetailCaches()
        self._filtered_sets: LruCache[ItemSet] = LruCache(CACHED_FILTERS)
        self._market_sets: LruCache[ItemSet] = LruCache(CACHED_FOR_MARKETS)
        self._market_stock: LruCache[Bitmaps] = LruCache(CACHED_FOR_MARKETS)
        self._reduced_sets: LruCache[ItemSet] = LruCache(CACHED_FILTERS)
        self._profiles: LruCache[tuple[Stamp, Profiles]] = LruCache(CACHED_PROFILES)

    def over(self, catalogue: Catalogue) -> "Eligibility":
        """Return the `Eligibility` for another revision of the catalogue, sharing the caches that still hold."""
        if catalogue.stamps.whole == self.catalogue.stamps.whole:
            return self
        eligibility = Eligibility(catalogue)
        if catalogue.stamps.details == self.catalogue.stamps.details:
            eligibility._details = self._details
        eligibility._profiles = self._profiles
        return eligibility

    def for_query(self, query: Query) -> EligibleItems:
        """Return the available items that pass every rule of a query and of its placement."""
        return self.for_queries([query])[0]

    def for_queries(self, queries: Sequence[Query]) -> list[EligibleItems]:
        """Return, for each query, the available items that pass every rule of it and of its placement.

        All the ids that the batch excludes are looked up at once.
        """
        excluded_ids = [query.excluded_ids for query in queries]
        all_ids = list(chain.from_iterable(excluded_ids))
        all_indices = iter(self.catalogue.ids.find(all_ids).tolist() if all_ids else ())
        return [
            self._apply_rules(query, unwanted=set(islice(all_indices, len(item_ids))))
            for query, item_ids in zip(queries, excluded_ids, strict=True)
        ]

    def without_values(self, eligible: EligibleItems, values: AttributeCodes, taken: Sequence[int]) -> EligibleItems:
        """Return those of the eligible items that have none of the attribute values, and are not among `taken`."""
        items = self._reduced(eligible.base, values)
        return EligibleItems(items, self._within(items, {*eligible.excluded, *taken}))

    def profiles(self, names: tuple[str, ...]) -> Profiles:
        """Return the division of the catalogue's items by their common values of these attributes."""
        stamps = self.catalogue.stamps
        stamp = stamps.details if VALUE in names else stamps.attributes

        def columns() -> dict[str, AttributeColumn]:
            return {name: shared_column(self.catalogue, name) for name in names}

        def divide() -> tuple[Stamp, Profiles]:
            return stamp, Profiles(columns(), len(self.catalogue.ids), (names, stamp))

        cached_stamp, profiles = self._profiles.get_or_build(names, divide)
        if cached_stamp != stamp:
            described = stamps.described_since(cached_stamp)  # None for a stamp of `details`
            profiles = divide()[1] if described is None else profiles.over(columns(), described, (names, stamp))
            self._profiles.put(names, (stamp, profiles))
        return profiles

    def boosting(self, boosts: tuple[BoostRule, ...], market: str | None = None) -> Boosting:
        """Return the factor that these boosts together give each item in a market, whatever their periods are."""
        if not any(value_conditions(self.catalogue, boost.filter) for boost in boosts):
            market = None  # so that all markets share it
        key = boosts, self.catalogue.offers.of(market).price_stamp, market
        return self._details.boostings.get_or_build(key, lambda: Boosting(self.catalogue, boosts, market))

    def cap_codes(self, max_per: Mapping[str, int]) -> CapCodes:
        """Return these caps with the catalogue's values of their attributes."""
        key = tuple(max_per.items())
        return self._details.cap_codes.get_or_build(key, lambda: CapCodes.of(self.catalogue, max_per))

    def index_of(self, item_id: str) -> int:
        """Return the index of the item that has this id or alias, or UNKNOWN, and cache it for later requests."""
        return self._details.indices.get_or_build(item_id, lambda: int(self._find([item_id])[0]))

    def unknown_attributes(self, names: tuple[str, ...]) -> list[str]:
        """Return those of the attribute names that no item has, in the given order and each once."""

        def is_known(name: str) -> bool:
            return len(attribute(self.catalogue.attributes, name).rows) > 0 or means_value(self.catalogue, name)

        return self._details.unknown_attributes.get_or_build(
            names, lambda: [name for name in dict.fromkeys(names) if not is_known(name)]
        )

    def _apply_rules(self, query: Query, unwanted: set[int]) -> EligibleItems:
        """Narrow the query's shared set by the rules that are about its one user, who must not get `unwanted`."""
        shared = self._shared_set(query)
        listed = self._listed_items(query)
        if query.rules.by_group and (query.rules.exclude or query.rules.seen):
            unwanted = self.catalogue.groups.with_sharers(unwanted)
        if query.held_ids and (query.rules.differs or query.rules.by_group):
            values = self._values_to_avoid(query)
            members = self._members(values)
            if sum(map(len, members)) > FEW_EXCLUSIONS:
                shared = self._reduced(shared, values)
            else:
                unwanted = unwanted.union(*members)
        if listed is not None:
            allowed = self._within(shared, listed - unwanted)
            return EligibleItems(ItemSet(np.array(allowed, np.int32)))
        excluded = self._within(shared, unwanted) if unwanted else []
        if len(excluded) > FEW_EXCLUSIONS:
            return EligibleItems(shared.without(np.array(excluded), len(self.catalogue.ids)))
        return EligibleItems(shared, excluded)

    def _shared_set(self, query: Query) -> ItemSet:
        """Return the items that are available in a query's market, and pass the rules which are not about one user."""
        if not self.catalogue.offers:
            return self._filtered_set(query)
        market = query.market
        by_value = value_conditions(self.catalogue, query.rules.filter + query.placement.filter)
        wider = self._filtered_set(query, leaving=by_value)

        def narrow() -> ItemSet:
            return wider.in_market(market, self._allowed_in(market, by_value), key=by_value)

        return self._market_sets.get_or_build((wider.key, market, by_value), narrow)

    def _allowed_in(self, market: str | None, by_value: ItemFilter) -> Bitmaps:
        """Return the items that are available in a market, and whose values there meet these conditions."""
        catalogue = self.catalogue
        in_stock = self._market_stock.get_or_build(market, lambda: Bitmaps.of(catalogue.available_in(market)))
        if not by_value:
            return in_stock
        key = catalogue.offers.of(market).price_stamp, by_value
        return in_stock & self._details.passing_by_value.get_or_build(
            key, lambda: Bitmaps.of(items_passing(catalogue, by_value, market))
        )

    def _filtered_set(self, query: Query, leaving: ItemFilter = ()) -> ItemSet:
        """Return the items that are available anywhere, and pass the rules which are not about one user.

        The conditions in `leaving` are not applied.
        """
        placement = query.placement
        same_values = self._values_to_share(query) if query.rules.same else ()
        if not (query.rules.filter or placement.narrowing_key or same_values):
            return self.available
        item_filter = tuple([test for test in query.rules.filter + placement.filter if test not in leaving])
        if not (item_filter or same_values or placement.exclude or placement.candidates is not None):
            return self.available
        excludes_variants = query.rules.by_group and bool(placement.exclude)
        rules_key = placement.narrowing_key, excludes_variants, frozenset(item_filter), same_values

        def build() -> ItemSet:
            passes = self._details.passing.get_or_build(
                rules_key, lambda: self._items_passing(query, item_filter, same_values)
            )
            return ItemSet.where(self.catalogue.available_anywhere & passes, key=(self.available.key, rules_key))

        return self._filtered_sets.get_or_build(rules_key, build)

    def _items_passing(self, query: Query, item_filter: ItemFilter, same_values: AttributeCodes) -> Bools:
        """Mark the items, in stock or not, that pass a filter, `same`, and the query's placement's lists of items."""
        placement = query.placement
        passes = items_passing(self.catalogue, item_filter)
        passes &= ~self._items_named(placement.exclude)
        if query.rules.by_group and placement.exclude:
            passes &= ~self._items_having(GROUP, self._codes_of(GROUP, self._find(placement.exclude).tolist()))
        if placement.candidates is not None:
            passes &= self._items_named(placement.candidates)
        for name, codes in same_values:
            passes &= self._items_having(name, codes)
        return passes

    def _values_to_share(self, query: Query) -> AttributeCodes:
        """Return the `similar_to` item's values of the attributes in `same`, or none if there is no such item.

        An attribute that no item has is passed over, so that one placement suits shops with and without it.
        """
        if query.similar_to is None:
            return ()
        anchor = self.index_of(query.similar_to)
        unknown = self.unknown_attributes(tuple(query.rules.same))
        return tuple((name, self._codes_of(name, [anchor])) for name in query.rules.same if name not in unknown)

    def _values_to_avoid(self, query: Query) -> AttributeCodes:
        """Return the held items' values of the attributes in `differs`, and their groups if those are left out."""
        names = [*query.rules.differs, GROUP] if query.rules.by_group else query.rules.differs
        held = self._find(query.held_ids).tolist()
        return tuple((name, self._codes_of(name, held)) for name in names)

    def _codes_of(self, name: str, indices: Iterable[int]) -> tuple[int, ...]:
        """Return the codes of the values of an attribute that any of these items has, in ascending order."""
        column = shared_column(self.catalogue, name)
        return tuple(sorted({code for index in indices for code in column.codes_of(index)}))

    def _members(self, values: AttributeCodes) -> list[memoryview]:
        """Return, for each of the attribute values, the indices of the items that have it."""
        members: list[memoryview] = []
        for name, codes in values:
            members += map(shared_column(self.catalogue, name).rows_of, codes)
        return members

    def _reduced(self, items: ItemSet, values: AttributeCodes) -> ItemSet:
        """Return the set of those of the items that have none of the attribute values."""

        def reduce() -> ItemSet:
            unwanted = np.concatenate([np.zeros(0, np.int32), *self._members(values)])
            return items.without(unwanted, len(self.catalogue.ids), rule=values)

        reduced: ItemSet = items.choose_cache(self._reduced_sets).get_or_build(("without", items.key, values), reduce)
        return reduced

    def _listed_items(self, query: Query) -> set[int] | None:
        """Return the indices that the request's `candidates` and `only_seen` both allow, or None if it has neither."""
        rules = query.rules
        listed = None
        if rules.candidates is not None:
            listed = set(self._find(rules.candidates).tolist())
        if rules.only_seen:
            seen = set(self._find(rules.only).tolist())
            listed = seen if listed is None else listed & seen
        return listed

    def _within(self, items: ItemSet, indices: set[int]) -> list[int]:
        """Return those of the indices that are in the set, in ascending order."""
        return items.bitmap(len(self.catalogue.ids)).members(sorted(indices))

    def _items_having(self, name: str, codes: Sequence[int]) -> Bools:
        """Mark the items that have any of these values of an attribute."""
        column = shared_column(self.catalogue, name)
        return mask_of(column.rows_with(column.distinct_tokens[list(codes)]), len(self.catalogue.ids))

    def _items_named(self, item_ids: Sequence[str]) -> Bools:
        """Mark the items that have these ids or aliases."""
        indices = self._find(item_ids)
        return mask_of(indices[indices != UNKNOWN], len(self.catalogue.ids))

    def _find(self, item_ids: Sequence[str]) -> Ints:
        """Return the index of the item that has each id or alias, or UNKNOWN."""
        return self.catalogue.ids.find(self.catalogue.resolve_aliases(item_ids))
