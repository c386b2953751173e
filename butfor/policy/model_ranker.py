"""Ranking by a model: retrieve, score, arrange. Queries that are alike share one search."""

from collections.abc import Iterator, Sequence

import numpy as np

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings
from butfor.model.model import Model
from butfor.policy.eligibility import Eligible, ItemSet
from butfor.policy.grouping import in_groups
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Scores
from butfor.policy.retrieval import Retrieval
from butfor.policy.scoring import Scoring
from butfor.settings import Objective


class ModelRanker(Ranker):
    """Ranks the items of one catalogue by one model version."""

    model: Model

    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.embeddings = model, Embeddings(model, catalogue)
        self.scoring = Scoring(self.embeddings)
        self.retrieval = Retrieval(self.embeddings, self.scoring)

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's best min(k, eligible) items."""
        anchors = [self.retrieval.anchor(query) for query in queries]

        def rank_alike(key: tuple[ItemSet, Objective, bool], places: list[int]) -> Iterator[Ranking]:
            items, objective, by_likeness = key
            users = self.scoring.users([queries[n] for n in places], objective)
            depth = min(max(queries[n].k + len(eligible[n].excluded) for n in places), len(items.indices))
            if not depth:
                candidates = np.zeros((len(places), 0), np.int64)
            elif by_likeness:
                candidates = self.retrieval.by_likeness(np.array([anchors[n] for n in places]), items, depth)
            else:
                candidates = self.retrieval.by_objective(objective, users, items, depth)
            scores = self.scoring.scores(objective, users, candidates)
            for n, indices, values in zip(places, candidates.tolist(), scores.tolist(), strict=True):
                listed = _arrange(indices, values, eligible[n], queries[n].k, by_score=not by_likeness)
                yield Ranking("model", *listed, objective)

        keys = [
            (each.base, self._objective(query, anchor), anchor != UNKNOWN)
            for query, each, anchor in zip(queries, eligible, anchors, strict=True)
        ]
        return in_groups(keys, rank_alike)

    def score(self, queries: Sequence[Query], lists: Sequence[Sequence[int]]) -> list[Scores]:
        """By the objective that `rank` uses for each query."""

        def score_alike(objective: Objective, places: list[int]) -> Iterator[Scores]:
            width = max(len(lists[n]) for n in places)
            padded = np.array([[*lists[n], *[0] * (width - len(lists[n]))] for n in places])
            scores = self.scoring.scores(objective, self.scoring.users([queries[n] for n in places], objective), padded)
            return (row[: len(lists[n])] for n, row in zip(places, scores.tolist(), strict=True))

        return in_groups([self._objective(query, self.retrieval.anchor(query)) for query in queries], score_alike)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """The parts of each item's score."""
        return self.scoring.explain(query, items)

    def _objective(self, query: Query, anchor: int) -> Objective:
        """The one really used. Likeness is by outcome vectors, whatever was asked for."""
        return query.objective if self.model.incremental and anchor == UNKNOWN else "outcome"


def _arrange(
    candidates: list[int], scores: list[float], eligible: Eligible, k: int, *, by_score: bool
) -> tuple[list[int], list[float]]:
    """The step that arranges: from one query's scored candidates to its items and their scores. Unless it is
    `by_score`, and among ties, they stay in the order in which they were retrieved."""
    order = [n for n, index in enumerate(candidates) if index not in eligible.excluded]
    if by_score:
        order.sort(key=scores.__getitem__, reverse=True)
    return [candidates[n] for n in order[:k]], [scores[n] for n in order[:k]]
