"""Ranking without a model: the caller's own list, popular items, and the user's latest."""

from collections.abc import Sequence
from itertools import chain, islice
from weakref import WeakKeyDictionary

import numpy as np

from butfor.arrays import Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.eligibility import FEW_EXCLUSIONS, Eligible
from butfor.policy.item_set import ItemSet
from butfor.policy.query import MAX_K, Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Reason
from butfor.settings import MAX_SHORTLIST


class Popular:
    """The most rewarded items of one catalogue."""

    def __init__(self, catalogue: Catalogue, item_ids: Sequence[str], indices: Ints | None = None) -> None:
        self.catalogue, self.item_ids = catalogue, item_ids
        self._indices = catalogue.ids.find(item_ids) if indices is None else indices
        self._best: WeakKeyDictionary[ItemSet, list[int]] = WeakKeyDictionary()

    def over(self, catalogue: Catalogue, item_ids: Sequence[str]) -> "Popular":
        """For a later catalogue and list, with all that still holds."""
        if catalogue.ids is not self.catalogue.ids or item_ids != self.item_ids:
            return Popular(catalogue, item_ids)
        return self if catalogue is self.catalogue else Popular(catalogue, item_ids, self._indices)

    def fill(self, start: Sequence[int], eligible: Eligible, k: int) -> list[int]:
        """`start`, then the most rewarded of the other eligible items, then any of them."""
        items, enough = eligible.key, MAX_SHORTLIST + FEW_EXCLUSIONS + 2 * MAX_K
        if items not in self._best:
            rewarded = self._indices[items.locate(self._indices) != UNKNOWN]
            places, reach = items.locate(rewarded), len(items.indices) if eligible.boosting else enough
            order = np.append(rewarded, np.delete(items.indices[:reach], places[places < reach]))
            self._best[items] = (
                eligible.boosting.reordered(order)[:enough] if eligible.boosting else order[:enough].tolist()
            )
        passed = {*start, *eligible.excluded}
        return list(islice(chain(start, (index for index in self._best[items] if index not in passed)), k))


class BaselineRanker(Ranker):
    """Gives the eligible part of a query's `baseline`, or popular items if it has none."""

    def __init__(self, popular: Popular, *, fills: bool) -> None:
        """If it `fills`, popular items make a short list up to k."""
        self._popular, self._fills = popular, fills

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's list, with no scores."""
        return [self._rank(query, each) for query, each in zip(queries, eligible, strict=True)]

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """What the caller's own list has no reason for is there because it is popular."""
        ids, theirs = self._popular.catalogue.ids, set(query.baseline or ())
        reasons = [None if ids[index] in theirs else Reason(kind="trending", item_id=None) for index in items]
        return {**super().explain(query, items), "reason": reasons}

    def _rank(self, query: Query, eligible: Eligible) -> Ranking:
        theirs = eligible.among(
            self._popular.catalogue.ids.find(self._popular.catalogue.meant_by(query.baseline or ()))
        )
        theirs = (eligible.boosting.reordered(theirs) if eligible.boosting else theirs)[: query.reach]
        if query.baseline is not None and not self._fills:
            return Ranking("baseline", theirs, [None] * len(theirs))
        items = self._popular.fill(theirs, eligible, query.reach)
        return Ranking("baseline" if theirs else "popular", items, [None] * len(items))


class PopularRanker(Ranker):
    """Gives the most rewarded items."""

    def __init__(self, popular: Popular) -> None:
        self._popular = popular

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's list, with no scores."""
        lists = (self._popular.fill((), each, query.reach) for query, each in zip(queries, eligible, strict=True))
        return [Ranking("popular", items, [None] * len(items)) for items in lists]

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """All are there because they are popular."""
        return {**super().explain(query, items), "reason": [Reason(kind="trending", item_id=None)] * len(items)}


class RecentRanker(Ranker):
    """Gives the items of the user's own history, the latest first, and no others."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._ids = catalogue.ids

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's list, with no scores."""
        return [self._rank(query, each) for query, each in zip(queries, eligible, strict=True)]

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """All are there because they were met before."""
        reasons = [Reason(kind="seen_before", item_id=self._ids[index]) for index in items]
        return {**super().explain(query, items), "reason": reasons}

    def _rank(self, query: Query, eligible: Eligible) -> Ranking:
        items = eligible.among(self._ids.find(event.item_id for event in reversed(query.user.history)))
        items = (eligible.boosting.reordered(items) if eligible.boosting else items)[: query.reach]
        return Ranking("recent", items, [None] * len(items))
