"""The step that retrieves a few promising items, out of all the eligible ones, for a model to score.

Each way of retrieving gives an array with a row of item indices for each user.
"""

import math
from collections.abc import Sequence

import numpy as np

from butfor.arrays import Floats, Ints, padded, sigmoid, take_along_rows, top
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.model.scorer import UserBatch, UserVectors
from butfor.organic.features import PROPOSAL_COUNT, NeighbourTables
from butfor.policy.cache import LruCache
from butfor.policy.candidates import ListPlan
from butfor.policy.item_set import ItemSet
from butfor.policy.scoring import QueryScorer
from butfor.policy.search import VectorSearcher
from butfor.settings import Objective

SCORED_WHOLE = 250  # with an organic model, all the eligible items are candidates if they are at most this many
FIRST_WALK = 32  # items fetched by p₁ before the incremental walk first asks whether it may stop
WALK_GROWTH = 4  # how many times as far each further step of the walk goes
LONGEST_WALK = 2048  # past this, scoring the whole set is cheaper
CACHED_TRENDS = 256


class Retriever:
    """A finder of candidates in one model's vector indexes and its organic model's tables."""

    def __init__(self, query_scorer: QueryScorer, searcher: VectorSearcher) -> None:
        self._query_scorer = query_scorer
        self._scorer = query_scorer.scorer
        self._tables = self._scorer.weighed_tables
        self._searcher = searcher
        self._trending: LruCache[Ints] = LruCache(CACHED_TRENDS)

    def depth_for(self, plan: ListPlan) -> int:
        """Return how many of the best items to retrieve, so that enough are left for a list after its exclusions.

        With an organic model, which ranks by histories, the number is rounded up, since lists are retrieved together
        only if it is the same: a list must not depend on its batch.
        """
        excluded = len(plan.pool.excluded)
        if self._tables:  # its many candidates leave a cap enough to choose from
            return math.ceil((plan.wanted + excluded) / PROPOSAL_COUNT) * PROPOSAL_COUNT
        return plan.reach + excluded

    def retrieve(self, plans: Sequence[ListPlan], users: UserBatch, *, objective: Objective, depth: int) -> Ints:
        """Return a row of promising item indices for each plan, among which its best `depth` items should be.

        All the plans must have the same `pool.base` and boosts, and `users` has a row for each. A model of vectors
        alone searches its index. A model that ranks by histories proposes the neighbours of the user's history and
        trending items as well. A row may have gaps of UNKNOWN, and items that its plan excludes.
        """
        shared = plans[0]
        items = shared.pool.base
        if not (users.histories and self._tables):
            return self._by_vectors(shared, users.vectors, objective=objective, depth=depth)
        if len(items.indices) <= SCORED_WHOLE:
            return np.tile(items.indices, (len(plans), 1))

        proposals = [np.tile(self._trending_items(self._tables, shared, depth), (len(plans), 1))]
        if objective != "outcome" or self._scorer.blend(OUTCOME).vectors:
            proposals.append(self._by_vectors(shared, users.vectors, objective=objective, depth=depth))
        allowed = items.marks(len(self._scorer.catalogue.ids))
        excluded = padded([plan.pool.excluded for plan in plans])
        return users.histories.candidates(allowed, excluded, *proposals, factors=_factors(shared))

    def _trending_items(self, tables: NeighbourTables, plan: ListPlan, depth: int) -> Ints:
        """Return the `depth` items of the plan's base set that are most in demand, under its boosts."""
        items = plan.pool.base

        def find() -> Ints:
            return tables.trending(items.indices, depth, _factors(plan))

        cache = items.choose_cache(self._trending)
        key = "trending", self._scorer.model.version, items.key, plan.query.boosts
        trending: Ints = cache.get_or_build(key, find)
        if len(trending) < depth:
            trending = find()
            cache.put(key, trending)
        return trending[:depth]

    def _by_vectors(self, plan: ListPlan, users: UserVectors, *, objective: Objective, depth: int) -> Ints:
        """Return, for each user, the `depth` items that score highest by the vectors alone.

        Under boosts it is that many for each factor, among which are the best of all.
        """
        best_by_part = []
        for part in self._searcher.parts_to_search(plan.pool.base, plan.boosting):
            count = min(depth, len(part.indices))
            if objective == "outcome":
                best_by_part.append(self._searcher.best(OUTCOME, part, vectors=users[OUTCOME], k=count))
            else:
                best_by_part.append(self._by_increment(part, users, objective=objective, depth=count))
        return np.hstack(best_by_part)

    def _by_increment(self, items: ItemSet, users: UserVectors, *, objective: Objective, depth: int) -> Ints:
        """Return each user's best `depth` items by an incremental objective, best first.

        An item is worth (p₁ − p₀) times its value, where p₁ and p₀ are its chances of a sale if shown and if not. The
        index can only search by p₁, so this walks down that order. As p₁ − p₀ ≤ p₁, nothing further on can beat a list
        whose last item is worth more than the p₁ reached times the highest value.
        """
        worth = self._query_scorer.worth(objective, items.indices)
        best = np.zeros((len(users[SHOWN]), depth), np.int64)
        unsure = np.arange(len(best))  # the users whose walk has not ended
        length = max(FIRST_WALK, 2 * depth)
        while len(unsure) and length <= LONGEST_WALK:
            walkers = UserBatch({name: vectors[unsure] for name, vectors in users.items()})
            candidates = self._searcher.best(SHOWN, items, vectors=walkers.vectors[SHOWN], k=length)
            scores = self._query_scorer.scores(objective, self._scorer.features(walkers, candidates))
            order = top(scores, depth)
            best[unsure] = take_along_rows(candidates, order)
            if length >= len(items.indices):
                return best

            [furthest_logits] = self._scorer.logits([SHOWN], self._scorer.features(walkers, candidates[:, -1:]))
            bound = worth.max() * sigmoid(furthest_logits)
            last_scores = take_along_rows(scores, order[:, -1:])
            unsure = unsure[(last_scores < bound).ravel()]
            length *= WALK_GROWTH

        embeddings = self._scorer.embeddings
        for user in unsure:
            p1 = sigmoid(embeddings.inner_products(SHOWN, users[SHOWN][user])[items.indices])
            p0 = sigmoid(embeddings.inner_products(ORGANIC, users[ORGANIC][user])[items.indices])
            best[user] = items.indices[top(((p1 - p0) * worth)[None], depth)]
        return best


def _factors(plan: ListPlan) -> Floats | None:
    return plan.boosting.factors if plan.boosting else None
