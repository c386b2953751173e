"""The step that retrieves: a few promising candidates, out of all the eligible items.

Each way of retrieving gives [queries, depth] item indices, best first.
"""

from typing import cast

import numpy as np

from butfor.arrays import Floats, Ints, along, sigmoid, top
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.policy.eligibility import ItemSet
from butfor.policy.query import Query
from butfor.policy.scoring import Scoring, UserVectors
from butfor.policy.search import Searches
from butfor.settings import Objective

SIMILAR_CANDIDATES = 300  # items fetched by covariance, of which the most correlated are kept
FIRST_WALK = 32  # items fetched by p₁ before the incremental walk first asks whether it may stop
LONGEST_WALK = 2048  # past this, scoring the whole set is cheaper


class Retrieval:
    """Finds candidates in one model's indexes."""

    def __init__(self, embeddings: Embeddings, scoring: Scoring) -> None:
        self._embeddings, self._scoring = embeddings, scoring
        self.searches = Searches(embeddings)

    def by_objective(self, objective: Objective, users: UserVectors, items: ItemSet, depth: int) -> Ints:
        """The items that score highest for each user."""
        if objective == "outcome":
            return self.searches.best(OUTCOME, items, users[OUTCOME], depth)
        return self._by_increment(objective, users, items, depth)

    def by_likeness(self, anchors: Ints, items: ItemSet, depth: int) -> Ints:
        """The items most like each anchor item. Two are alike when their scores are correlated across users."""
        basis = self._embeddings.model.scorers[OUTCOME].taste_basis
        assert basis is not None  # or there would be no anchors

        def tastes(indices: Ints) -> Floats:
            centred = self._embeddings.items(OUTCOME, indices) - self._embeddings.mean_item
            return cast(Floats, centred @ basis)

        wanted = tastes(anchors)
        candidates = self.searches.best(OUTCOME, items, wanted @ basis.T, depth + SIMILAR_CANDIDATES)
        found = tastes(candidates)
        likeness = np.vecdot(found, wanted[:, None]) / (np.linalg.norm(found, axis=2) + 1e-12)
        return along(candidates, top(likeness, depth))

    def anchor(self, query: Query) -> int:
        """The index of the query's `similar_to` item, or UNKNOWN if there is none that the model can compare."""
        if query.similar_to is None or self._embeddings.model.scorers[OUTCOME].taste_basis is None:
            return UNKNOWN
        return int(self._embeddings.catalogue.ids.find([query.similar_to])[0])

    def _by_increment(self, objective: Objective, users: UserVectors, items: ItemSet, depth: int) -> Ints:
        """Walk the index by p₁. As p₁ − p₀ ≤ p₁, nothing further on can beat a list whose last
        item is worth more than the p₁ reached."""
        worth = self._scoring.worth(objective, items.indices)
        best = np.zeros((len(users[SHOWN]), depth), np.int64)
        unsure, length = np.arange(len(best)), max(FIRST_WALK, 2 * depth)
        while len(unsure) and length <= LONGEST_WALK:
            walking = {name: vectors[unsure] for name, vectors in users.items()}
            candidates = self.searches.best(SHOWN, items, walking[SHOWN], length)
            scores = self._scoring.scores(objective, walking, candidates)
            order = top(scores, depth)
            best[unsure] = along(candidates, order)
            if length >= len(items.indices):
                return best
            reached = worth.max() * self._scoring.chances(SHOWN, walking, candidates[:, -1:])
            unsure = unsure[(along(scores, order[:, -1:]) < reached).ravel()]
            length *= 4
        for n in unsure:
            p1, p0 = (
                sigmoid(self._embeddings.logits(name, users[name][n])[items.indices]) for name in (SHOWN, ORGANIC)
            )
            best[n] = items.indices[top(((p1 - p0) * worth)[None], depth)]
        return best
