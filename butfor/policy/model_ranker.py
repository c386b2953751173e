"""The ranker that finds candidates by a model, in three steps: retrieve, features and score.

1. Retrieve (`retrieval.py`): a few promising items, from the vector index and the tables of the organic model, which
   predicts from a history what comes next. For a query with `similar_to`, they are the items most like that one instead
   (`likeness.py`).
2. Features (`butfor/model/scorer.py`): the vectors and history signals of each pair of the user and an item.
3. Score (`scoring.py`): each item's value by the query's objective.

Lists that are alike take these steps together, and so share one search. `selection.py` then orders the candidates.
"""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from butfor.arrays import padded
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.model.model import Model
from butfor.model.scorer import Scorer
from butfor.organic.content import ContentVectors, content_vectors_for
from butfor.organic.sparse import kernels
from butfor.policy.candidates import Candidates, ListPlan
from butfor.policy.grouping import map_groups
from butfor.policy.likeness import Likeness
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, ItemsToScore, Ranker, Scores
from butfor.policy.reasons import find_reasons
from butfor.policy.retrieval import Retriever
from butfor.policy.scoring import QueryScorer
from butfor.policy.search import VectorSearcher
from butfor.settings import Objective

SPARE_FOR_CAPS = 50  # of the organic model's candidates, which were scored anyway, the extra ones that a cap may use


class ModelRanker(Ranker):
    """A ranker of one catalogue's items by one model version."""

    model: Model

    def __init__(
        self,
        model: Model,
        catalogue: Catalogue,
        content: ContentVectors | None = None,
        *,
        earlier_scorer: Scorer | None = None,
    ) -> None:
        """Set the model beside the catalogue, reusing `content` and an `earlier_scorer` as far as they still hold."""
        self.model = model
        self.content = None
        if model.manifest.follows_history:
            kernels()  # compiled now, so that no request waits for them
            self.content = content_vectors_for(catalogue, content)
        if earlier_scorer:
            self.scorer = earlier_scorer.over(catalogue, self.content)
        else:
            self.scorer = Scorer(model, catalogue, self.content)
        self.query_scorer = QueryScorer(self.scorer)
        self.searcher = VectorSearcher(self.scorer.embeddings)
        self._retriever = Retriever(self.query_scorer, self.searcher)
        self._likeness = Likeness(self.scorer, self.searcher, self.content)

    def over(self, catalogue: Catalogue, content: ContentVectors | None = None) -> "ModelRanker":
        """Return a ranker by the same model for another revision of the catalogue.

        After a change of stock or of values, it shares all that takes long to work out. After any other change,
        `content`, the TF-IDF vectors of the items' words, saves time if it is valid for the new catalogue.
        """
        if catalogue.stamps.attributes == self.scorer.catalogue.stamps.attributes:
            content = self.content
        return ModelRanker(self.model, catalogue, content, earlier_scorer=self.scorer)

    def find_candidates(self, plans: Sequence[ListPlan]) -> list[Candidates]:
        """Retrieve promising items for each planned list, and score them and its pinned items by the model."""
        return map_groups(plans, self._group_key, self._find_together)

    def score(self, batch: Sequence[ItemsToScore]) -> list[Scores]:
        """Return the scores of any given items, each by the objective that its query's candidates are scored by."""

        def objective_of(request: ItemsToScore) -> Objective:
            return self._objective(request.query, self._likeness.anchor_of(request.query))

        def score_together(group: Sequence[ItemsToScore]) -> list[Scores]:
            objective = objective_of(group[0])
            users = self.query_scorer.users([query for query, _ in group], objective)
            features = self.scorer.features(users, padded([items for _, items in group]))
            rows = self.query_scorer.scores(objective, features).tolist()
            return [row[: len(items)] for (_, items), row in zip(group, rows, strict=True)]

        return map_groups(batch, objective_of, score_together)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields that `explain` adds to these items: the parts of each one's score, and its reason."""
        anchor = self._likeness.anchor_of(query)
        if anchor == UNKNOWN:
            reasons = find_reasons(query, items, self.query_scorer)
        else:
            reasons = self._likeness.reasons(anchor, items)
        return {**self.query_scorer.explain(query, items), "reason": reasons}

    def _group_key(self, plan: ListPlan) -> Hashable:
        """Return a key that is equal for the lists whose candidates can be found together."""
        shared_set = plan.pool.base.key
        if shared_set is None:
            return object()  # a private set shares its search with nobody
        anchor = self._likeness.anchor_of(plan.query)
        depth = self._retriever.depth_for(plan) if self.model.organic else 0
        return shared_set, plan.query.boosts, self._objective(plan.query, anchor), anchor != UNKNOWN, depth

    def _find_together(self, plans: Sequence[ListPlan]) -> Iterator[Candidates]:
        """Take the three steps for lists that have one `_group_key`."""
        shared = plans[0]
        anchor = self._likeness.anchor_of(shared.query)
        objective = self._objective(shared.query, anchor)
        depth = min(max(map(self._retriever.depth_for, plans)), len(shared.pool.base.indices))
        if not depth:
            yield from (Candidates.in_order(plan, "model")._replace(objective=objective) for plan in plans)
            return

        # Retrieve.
        users = self.query_scorer.users([plan.query for plan in plans], objective)
        if anchor == UNKNOWN:
            items = self._retriever.retrieve(plans, users, objective=objective, depth=depth)
        else:
            anchors = self.scorer.catalogue.ids.find([plan.query.similar_to or "" for plan in plans])
            items, merits = self._likeness.most_alike(anchors, shared.pool.base, boosting=shared.boosting, depth=depth)

        # Work out features and scores, with the pinned items as further columns.
        pinned = padded([plan.pinned for plan in plans])
        features = self.scorer.features(users, np.hstack([items, pinned]))
        all_scores = self.query_scorer.scores(objective, features)
        scores = all_scores[:, : items.shape[1]]
        pin_scores = all_scores[:, items.shape[1] :].tolist()
        if anchor == UNKNOWN:
            merits = np.where(items == UNKNOWN, -np.inf, scores)

        spare = SPARE_FOR_CAPS if users.histories else 0
        for row, plan in enumerate(plans):
            yield Candidates(
                plan,
                ranker="model",
                items=items[row],
                merits=merits[row],
                depth=depth + spare if plan.is_capped else depth,
                scores=scores[row],
                objective=objective,
                pin_scores=pin_scores[row],
            )

    def _objective(self, query: Query, anchor: int) -> Objective:
        """Return the objective that is really used: `outcome` for likeness, and for a model that has no other."""
        return query.objective if self.model.incremental and anchor == UNKNOWN else "outcome"
