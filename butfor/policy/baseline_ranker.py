"""Ranking without a model: the caller's own list, and popular items."""

from collections.abc import Sequence
from itertools import chain, islice
from weakref import WeakKeyDictionary

import numpy as np

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.eligibility import FEW_EXCLUSIONS, Eligible, ItemSet
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Reason
from butfor.settings import MAX_SHORTLIST


class Popular:
    """The most rewarded items of one catalogue."""

    def __init__(self, catalogue: Catalogue, item_ids: Sequence[str]) -> None:
        self.catalogue, self.item_ids = catalogue, item_ids
        self._indices = catalogue.ids.find(item_ids)
        self._best: WeakKeyDictionary[ItemSet, list[int]] = WeakKeyDictionary()

    def fill(self, start: Sequence[int], eligible: Eligible, k: int) -> list[int]:
        """`start`, then the most rewarded of the other eligible items, then any of them."""
        items, enough = eligible.base, MAX_SHORTLIST + FEW_EXCLUSIONS
        if items not in self._best:
            rewarded = self._indices[items.locate(self._indices) != UNKNOWN]
            self._best[items] = np.append(rewarded[:enough], items.indices[:enough]).tolist()
        others = (index for index in self._best[items] if index not in eligible.excluded)
        return list(islice(dict.fromkeys(chain(start, others)), k))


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
        theirs = eligible.among(self._popular.catalogue.ids.find(query.baseline or ()))[: query.k]
        if query.baseline is not None and not self._fills:
            return Ranking("baseline", theirs, [None] * len(theirs))
        items = self._popular.fill(theirs, eligible, query.k)
        return Ranking("baseline" if theirs else "popular", items, [None] * len(items))
