"""The step that retrieves: a few promising candidates, out of all the eligible items.

Each way of retrieving gives a row of item indices for each query.
"""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from butfor.arrays import Ints, along, padded, sigmoid, top
from butfor.model.embeddings import Embeddings
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.organic.features import PROPOSED, NeighbourTables
from butfor.policy.eligibility import Eligible
from butfor.policy.item_set import ItemSet
from butfor.policy.query import Query
from butfor.policy.scoring import Scoring, Users, UserVectors
from butfor.policy.search import Searches
from butfor.settings import Objective

SCORED_WHOLE = 250  # up to this many eligible items, all are candidates
FIRST_WALK = 32  # items fetched by p₁ before the incremental walk first asks whether it may stop
LONGEST_WALK = 2048  # past this, scoring the whole set is cheaper


class Retrieval:
    """Finds candidates in one model's indexes and tables."""

    def __init__(self, embeddings: Embeddings, scoring: Scoring, shelf: NeighbourTables | None) -> None:
        self._embeddings, self._scoring, self._shelf = embeddings, scoring, shelf
        self.searches = Searches(embeddings)
        self._trending = WeakKeyDictionary[ItemSet, Ints]()

    def depth(self, query: Query, eligible: Eligible) -> int:
        """How many items of the shared set are sure to fill this list. With an organic model it is rounded up, as
        queries are retrieved together only if it is the same: a list must not depend on its batch."""
        if self._shelf:  # whose many candidates leave a cap enough to choose from
            return -(-(query.k + len(eligible.excluded)) // PROPOSED) * PROPOSED
        return query.reach + len(eligible.excluded)

    def candidates(self, objective: Objective, users: Users, eligible: Sequence[Eligible], depth: int) -> Ints:
        """For queries that share one set of items and its boosts. A row may have gaps of UNKNOWN, and the query's
        exclusions."""
        items, boosting = eligible[0].base, eligible[0].boosting
        if not (users.outlook and self._shelf):
            return self._by_vectors(objective, users.vectors, eligible[0], depth)
        if len(items.indices) <= SCORED_WHOLE:
            return np.tile(items.indices, (len(eligible), 1))
        factors = boosting.factors if boosting else None
        if len(self._trending.get(eligible[0].key, ())) < depth:
            self._trending[eligible[0].key] = self._shelf.trending(items.indices, depth, factors)
        proposals = [np.tile(self._trending[eligible[0].key][:depth], (len(eligible), 1))]
        if objective != "outcome" or self._scoring.blend(OUTCOME).vectors:
            proposals.append(self._by_vectors(objective, users.vectors, eligible[0], depth))
        allowed, excluded = items.marks(len(self._embeddings.catalogue.ids)), [each.excluded for each in eligible]
        return users.outlook.candidates(allowed, padded(excluded), *proposals, factors=factors)

    def _by_vectors(self, objective: Objective, users: UserVectors, eligible: Eligible, depth: int) -> Ints:
        """As `by_objective`. Under boosts it is the best of each factor, among which are the best of all."""
        parts = eligible.boosting.parts(eligible.base) if eligible.boosting else [eligible.base]
        return np.hstack([self.by_objective(objective, users, part, min(depth, len(part.indices))) for part in parts])

    def by_objective(self, objective: Objective, users: UserVectors, items: ItemSet, depth: int) -> Ints:
        """[queries, depth]: the items that score highest by the vectors alone, best first."""
        if objective == "outcome":
            return self.searches.best(OUTCOME, items, users[OUTCOME], depth)
        return self._by_increment(objective, users, items, depth)

    def _by_increment(self, objective: Objective, users: UserVectors, items: ItemSet, depth: int) -> Ints:
        """Walk the index by p₁. As p₁ − p₀ ≤ p₁, nothing further on can beat a list whose last
        item is worth more than the p₁ reached."""
        worth = self._scoring.worth(objective, items.indices)
        best = np.zeros((len(users[SHOWN]), depth), np.int64)
        unsure, length = np.arange(len(best)), max(FIRST_WALK, 2 * depth)
        while len(unsure) and length <= LONGEST_WALK:
            walking = {name: vectors[unsure] for name, vectors in users.items()}
            candidates = self.searches.best(SHOWN, items, walking[SHOWN], length)
            scores = self._scoring.scores(objective, Users(walking), candidates)
            order = top(scores, depth)
            best[unsure] = along(candidates, order)
            if length >= len(items.indices):
                return best
            reached = worth.max() * sigmoid(*self._scoring.logits([SHOWN], Users(walking), candidates[:, -1:]))
            unsure = unsure[(along(scores, order[:, -1:]) < reached).ravel()]
            length *= 4
        for n in unsure:
            p1, p0 = (
                sigmoid(self._embeddings.logits(name, users[name][n])[items.indices]) for name in (SHOWN, ORGANIC)
            )
            best[n] = items.indices[top(((p1 - p0) * worth)[None], depth)]
        return best
