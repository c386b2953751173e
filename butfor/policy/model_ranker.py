"""Ranking by a model: retrieve, then score. Queries that are alike share one search."""

from collections.abc import Iterator, Sequence
from copy import copy

import numpy as np

from butfor.arrays import along, padded
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings
from butfor.model.model import Model
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import kernels
from butfor.policy.eligibility import Eligible
from butfor.policy.grouping import in_groups
from butfor.policy.item_set import ItemSet
from butfor.policy.likeness import Likeness
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Scores
from butfor.policy.reasons import reasons
from butfor.policy.retrieval import Retrieval
from butfor.policy.scoring import Scoring
from butfor.settings import Objective

SPARE = 50  # of the organic model's candidates, which were scored anyway, those that a cap may choose among too


class ModelRanker(Ranker):
    """Ranks the items of one catalogue by one model version."""

    model: Model

    def __init__(self, model: Model, catalogue: Catalogue, content: ContentVectors | None = None) -> None:
        """An earlier ranker's `content` is used again if it still holds."""
        self.model, self.content, self._shelf = model, None, None
        embeddings = Embeddings(model, catalogue)
        if model.manifest.follows_history:
            kernels()  # now, so that no request waits for them
            self.content = (
                content if content is not None and content.describes(catalogue) else ContentVectors(catalogue)
            )
            self._shelf = embeddings.shelf(self.content)
        self._rank_by(embeddings)

    def over(self, catalogue: Catalogue, content: ContentVectors | None = None) -> "ModelRanker":
        """For a later catalogue. After a change of stock or of values, it shares all that takes long to work out."""
        if catalogue.attributes is not self.embeddings.catalogue.attributes:
            return ModelRanker(self.model, catalogue, content)
        ranker, embeddings = copy(self), copy(self.embeddings)
        embeddings.catalogue = catalogue
        ranker._rank_by(embeddings)
        return ranker

    def _rank_by(self, embeddings: Embeddings) -> None:
        self.embeddings, shelf = embeddings, self._shelf
        weighed = shelf if any(blend.signals for blend in self.model.manifest.blends.values()) else None
        self.scoring = Scoring(self.embeddings, weighed)
        self.retrieval = Retrieval(self.embeddings, self.scoring, weighed)
        self._likeness = Likeness(self.embeddings, self.retrieval.searches, self.content, shelf)

    def rank(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Ranking]:
        """Each query's best min(k, eligible) items, and under a cap some more."""
        anchors = [self._likeness.anchor(query) for query in queries]
        depths = list(map(self.retrieval.depth, queries, eligible))

        def rank_alike(key: tuple[ItemSet, Objective, bool, int], places: list[int]) -> list[Ranking]:
            items, objective, by_likeness, _ = key
            shared, depth = eligible[places[0]], min(max(depths[n] for n in places), len(items.indices))
            if not depth:
                return [Ranking("model", [], [], objective)] * len(places)
            users = self.scoring.users([queries[n] for n in places], objective)
            if by_likeness:
                candidates = self._likeness.most_alike(np.array([anchors[n] for n in places]), shared, depth)
            else:
                candidates = self.retrieval.candidates(objective, users, [eligible[n] for n in places], depth)
            pinned = padded([eligible[n].pinned for n in places])
            scored = self.scoring.scores(objective, users, np.hstack([candidates, pinned]))
            scores, of_pins = np.hsplit(scored, [candidates.shape[1]])
            if not by_likeness:
                merits = shared.boosting.applied(scores, candidates) if shared.boosting else scores
                order = np.argsort(np.where(candidates == UNKNOWN, np.inf, -merits), axis=1, kind="stable")
                has_spares = users.outlook and any(queries[n].max_per for n in places)
                order = order[:, : depth + SPARE if has_spares else depth]
                candidates, scores = along(candidates, order), along(scores, order)
            rows = zip(places, candidates.tolist(), scores.tolist(), of_pins.tolist(), strict=True)
            return [
                Ranking("model", *_own(indices, values, eligible[n], queries[n]), objective, of_theirs)
                for n, indices, values, of_theirs in rows
            ]

        keys = [
            (each.key, self._objective(query, anchor), anchor != UNKNOWN, depth if self.model.organic else 0)
            for query, each, anchor, depth in zip(queries, eligible, anchors, depths, strict=True)
        ]
        return in_groups(keys, rank_alike)

    def score(self, queries: Sequence[Query], lists: Sequence[Sequence[int]]) -> list[Scores]:
        """By the objective that `rank` uses for each query."""

        def score_alike(objective: Objective, places: list[int]) -> Iterator[Scores]:
            users = self.scoring.users([queries[n] for n in places], objective)
            scores = self.scoring.scores(objective, users, padded([lists[n] for n in places]))
            return (row[: len(lists[n])] for n, row in zip(places, scores.tolist(), strict=True))

        return in_groups([self._objective(query, self._likeness.anchor(query)) for query in queries], score_alike)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """The parts of each item's score, and the reason for it."""
        if (anchor := self._likeness.anchor(query)) != UNKNOWN:
            return {**self.scoring.explain(query, items), "reason": self._likeness.reasons(anchor, items)}
        return {**self.scoring.explain(query, items), "reason": reasons(query, items, self.scoring, self.embeddings)}

    def _objective(self, query: Query, anchor: int) -> Objective:
        """The one really used. Items that are ordered by likeness are scored by outcome."""
        return query.objective if self.model.incremental and anchor == UNKNOWN else "outcome"


def _own(candidates: list[int], scores: list[float], eligible: Eligible, query: Query) -> tuple[list[int], list[float]]:
    """From the candidates that were found in a shared set, best first, to one query's items and their scores."""
    if (unwanted := {UNKNOWN, *eligible.excluded}).isdisjoint(candidates):
        return (candidates, scores) if query.max_per else (candidates[: query.k], scores[: query.k])
    order = [n for n, index in enumerate(candidates) if index not in unwanted]
    order = order if query.max_per else order[: query.k]
    return [candidates[n] for n in order], [scores[n] for n in order]
