"""The rankers that need no model: the caller's own list, popular items, and the user's latest items."""

from collections.abc import Sequence

import numpy as np

from butfor.arrays import Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.boosting import Boosting
from butfor.policy.cache import LruCache
from butfor.policy.candidates import Candidates, ListPlan, RankerName, rank_merits
from butfor.policy.eligibility import FEW_EXCLUSIONS
from butfor.policy.item_set import ItemSet
from butfor.policy.query import MAX_K, Query
from butfor.policy.ranker import Explanation, Ranker, Reason
from butfor.policy.variety import Resemblance
from butfor.settings import MAX_SHORTLIST

ENOUGH_POPULAR = MAX_SHORTLIST + FEW_EXCLUSIONS + 2 * MAX_K  # for the longest shortlist, after all exclusions
CACHED_ORDERS = 1024
VARIED_AMONG = 10  # a varied list is chosen from this many times as many popular items


class PopularItems:
    """The most popular items of one catalogue, given by their ids with the most popular first."""

    def __init__(self, catalogue: Catalogue, item_ids: Sequence[str], indices: Ints | None = None) -> None:
        """Look the ids up in the catalogue, unless their `indices` are already known."""
        self.catalogue = catalogue
        self.item_ids = item_ids
        self._indices = catalogue.ids.find(item_ids) if indices is None else indices
        self._orders: LruCache[list[int]] = LruCache(CACHED_ORDERS)

    def over(self, catalogue: Catalogue, item_ids: Sequence[str]) -> "PopularItems":
        """Return the popular items for a later catalogue and list of ids, reusing the work that still holds."""
        if catalogue.stamps.described_since(self.catalogue.stamps.attributes) is None or item_ids != self.item_ids:
            return PopularItems(catalogue, item_ids)
        if catalogue.stamps.whole == self.catalogue.stamps.whole:
            return self
        indices = self._indices.copy()
        unknown = np.flatnonzero(indices == UNKNOWN)  # and may have been listed since
        indices[unknown] = catalogue.ids.find(item_ids[place] for place in unknown.tolist())
        return PopularItems(catalogue, item_ids, indices)

    def best_for(self, plan: ListPlan) -> Sequence[int]:
        """Return the indices of enough items to fill a planned list: the most popular first, and then any others.

        They come from `plan.pool.base`, the set that similar requests share, so the few items that this request
        excludes may be among them. The plan's boosts have been applied, since a boost can lift an item from anywhere in
        that set.
        """
        items = plan.pool.base
        cache = items.choose_cache(self._orders)
        order: list[int] = cache.get_or_build(
            ("popular", items.key, plan.boosts_key), lambda: self._find_best(items, plan.boosting)
        )
        return order

    def _find_best(self, items: ItemSet, boosting: Boosting | None) -> list[int]:
        order = self._indices[items.holds(self._indices)]
        if boosting or len(order) < ENOUGH_POPULAR:
            others = items.indices if boosting else items.indices[:ENOUGH_POPULAR]
            order = np.append(order, others[~np.isin(others, order, kind="table")])
        if boosting:
            merits = boosting.apply(rank_merits(len(order)), order)
            order = order[np.argsort(-merits, stable=True)]
        best: list[int] = order[:ENOUGH_POPULAR].tolist()
        return best


class BaselineRanker(Ranker):
    """A ranker that offers the eligible part of the caller's own list, or popular items if the caller sent none."""

    def __init__(self, popular: PopularItems, *, fills: bool) -> None:
        """Set the ranker up. If `fills` is true, popular items also top up a caller's list that is too short."""
        self._popular = popular
        self._catalogue = popular.catalogue
        self._fills = fills

    def find_candidates(self, plans: Sequence[ListPlan]) -> Candidates:
        """Return, for one planned list, the caller's eligible items in their order, and any popular reserves."""
        [plan] = plans
        callers_list = plan.query.callers_list
        if callers_list is None:
            return Candidates.in_order(plans, "popular", fillers=self._popular.best_for(plan))
        callers_items = plan.pool.among(self._catalogue.ids.find(self._catalogue.resolve_aliases(callers_list)))
        if not self._fills:
            return Candidates.in_order(plans, "baseline", callers_items)
        name: RankerName = "baseline" if callers_items and plan.reach else "popular"
        return Candidates.in_order(plans, name, callers_items, fillers=self._popular.best_for(plan))

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields of `explain`: no reason for an item of the caller's list, and `trending` for any other."""
        callers_ids = set(query.callers_list or ())
        reasons = [None if item_id in callers_ids else _trending() for item_id in self._catalogue.ids.take(items)]
        return {**super().explain(query, items), "reason": reasons}


class PopularRanker(Ranker):
    """A ranker that offers the most popular items."""

    def __init__(self, popular: PopularItems, resemblance: Resemblance | None = None) -> None:
        """Set the ranker up. Its lists can obey the rule `variety` if a model gives it the items' `resemblance`."""
        self._popular = popular
        self._resemblance = resemblance

    def find_candidates(self, plans: Sequence[ListPlan]) -> Candidates:
        """Return, for one planned list, the most popular items that it may hold, unscored.

        They are offered as `fillers`, which are taken in their order, unless `variety` has to choose among them.
        """
        [plan] = plans
        best = self._popular.best_for(plan)
        if not (plan.query.variety and self._resemblance):
            return Candidates.in_order(plans, "popular", fillers=best)
        items = best[: VARIED_AMONG * plan.reach + len(plan.pool.excluded)]
        candidates = Candidates.in_order(plans, "popular", items)
        merits = candidates.merits
        if plan.boosting:  # the order has the boosts already, and selection applies them again
            merits = merits * plan.boosting.factors[candidates.items]
        return candidates._replace(merits=merits, lengths=[len(items)], resemblance=self._resemblance)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields of `explain`, with the reason `trending` for every item."""
        return {**super().explain(query, items), "reason": [_trending()] * len(items)}


class RecentRanker(Ranker):
    """A ranker that offers the items of the user's own history, the latest first, and no others."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._ids = catalogue.ids

    def find_candidates(self, plans: Sequence[ListPlan]) -> Candidates:
        """Return, for one planned list, the eligible items of its user's history, the latest first."""
        [plan] = plans
        latest_first = self._ids.find(event.item_id for event in reversed(plan.query.user.history))
        return Candidates.in_order(plans, "recent", plan.pool.among(latest_first))

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields of `explain`, with the reason `seen_before` for every item."""
        reasons = [Reason(kind="seen_before", item_id=item_id) for item_id in self._ids.take(items)]
        return {**super().explain(query, items), "reason": reasons}


def _trending() -> Reason:
    return Reason(kind="trending", item_id=None)
