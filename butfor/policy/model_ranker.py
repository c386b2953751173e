"""The ranker that goes by a model: it sets the model beside a catalogue, and scores and explains any list's items.

How it finds a list's candidates is in `model_candidates.py`.
"""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy

import numpy as np

from butfor.arrays import padded
from butfor.catalogue.catalogue import Catalogue
from butfor.caused.effects import Effects
from butfor.caused.prices import CataloguePrices
from butfor.compiled import compile_loops
from butfor.model.model import Model
from butfor.model.scorer import Scorer
from butfor.organic.content import ContentVectors, content_vectors_for
from butfor.policy.candidates import Candidates, ListPlan
from butfor.policy.causes import CausedBatch, CausedScorer
from butfor.policy.context_retrieval import ContextRetriever
from butfor.policy.grouping import map_groups
from butfor.policy.likeness import Likeness
from butfor.policy.model_candidates import CandidateFinder
from butfor.policy.objectives import Aim
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, ItemsToScore, Ranker, Scores
from butfor.policy.retrieval import Retriever
from butfor.policy.scoring import QueryScorer
from butfor.policy.search import VectorSearcher
from butfor.policy.variety import Resemblance
from butfor.settings import IncrementalObjective


class ModelRanker(Ranker):
    """A ranker of one catalogue's items by one model version."""

    model: Model

    def __init__(
        self,
        model: Model,
        catalogue: Catalogue,
        content: ContentVectors | None = None,
        *,
        earlier: "ModelRanker | None" = None,
    ) -> None:
        """Set the model beside the catalogue, reusing `content` and an `earlier` ranker's work where it holds."""
        self.model = model
        self.content = None
        if model.manifest.follows_history:
            compile_loops()
            self.content = content_vectors_for(catalogue, content)
        scorer = earlier.scorer.over(catalogue, self.content) if earlier else Scorer(model, catalogue, self.content)

        # Live sales change every few seconds. These do not depend on them, and so keep their caches.
        self.searcher = VectorSearcher(scorer.embeddings)
        self._retriever = Retriever(scorer, self.searcher)
        self._context_retriever = ContextRetriever(scorer)
        self._prices: CataloguePrices | None = None
        if model.caused and scorer.neighbour_tables:
            rows = scorer.neighbour_tables.stand_in_rows
            self._prices = CataloguePrices(catalogue, model.caused, rows, earlier._prices if earlier else None)
        self._go_by(scorer)

    def _go_by(self, scorer: Scorer) -> None:
        """Set up the parts that depend on the scorer's live sales."""
        self.scorer = scorer
        self.query_scorer = QueryScorer(scorer)
        self.caused = (
            CausedScorer(self.model.caused, scorer, self._prices) if self.model.caused and self._prices else None
        )
        self.resemblance = None
        if self.content is not None and (self.content or self.caused):
            self.resemblance = Resemblance.of(self.content, self.caused.kinds if self.caused else None)
        self._finder = CandidateFinder(
            self.query_scorer,
            self.caused,
            retriever=self._retriever,
            context_retriever=self._context_retriever,
            likeness=Likeness(scorer, self.searcher, self.content),
            resemblance=self.resemblance,
        )

    def over(self, catalogue: Catalogue, content: ContentVectors | None = None) -> "ModelRanker":
        """Return a ranker by the same model for another revision of the catalogue.

        It shares all that takes long to work out, but for the items that are new or have other attributes. `content`,
        the TF-IDF vectors of the items' words, saves time if another ranker has brought it up to date already.
        """
        if content is None or catalogue.stamps.attributes == self.scorer.catalogue.stamps.attributes:
            content = self.content
        return ModelRanker(self.model, catalogue, content, earlier=self)

    def with_sales(self, selling: Mapping[str, float]) -> "ModelRanker":
        """Return a ranker that goes by these live sales: by item id, how many people have lately bought the item."""
        if self.scorer.neighbour_tables is None or selling == self.scorer.selling:
            return self
        ranker = copy(self)
        ranker._go_by(self.scorer.with_sales(selling))
        return ranker

    def batch_key(self, plan: ListPlan) -> Hashable:
        """Return a value that is equal for the lists whose candidates can be found together."""
        return self._finder.batch_key(plan)

    def find_candidates(self, plans: Sequence[ListPlan]) -> Candidates:
        """Retrieve promising items for lists that have one `batch_key`, and score them and their pins by the model."""
        return self._finder.find(plans)

    def score(self, batch: Sequence[ItemsToScore]) -> list[Scores]:
        """Return the scores of any given lists' items, each by the objective that its query is really ranked by."""

        def aim_for(request: ItemsToScore) -> Aim:
            return self._finder.aim(request.query)

        def score_together(group: Sequence[ItemsToScore]) -> list[Scores]:
            aim = aim_for(group[0])
            if aim.used != "outcome":
                return [effects.worth.tolist() for effects in self._effects_in_place(group, aim.used)]
            users = self.query_scorer.users([query for query, _ in group])
            features = self.scorer.features(users, padded([items for _, items in group]))
            rows = self.query_scorer.outcomes(features).tolist()
            return [row[: len(items)] for (_, items), row in zip(group, rows, strict=True)]

        return map_groups(batch, aim_for, score_together)

    def worth_of(self, lists: Sequence[ItemsToScore], objective: IncrementalObjective | None = None) -> list[float]:
        """Return what showing exactly each list's items, in their order, adds to its person's purchases.

        The model must estimate the incremental objectives. The unit is that of `objective`, or else of the one which
        `auto` stands for. Money is in the shop's currency, so that the lists of all markets can be added up.
        """
        assert self.caused is not None
        objective = objective or self.caused.model.facts.objective
        worths = np.array([effects.worth.sum() for effects in self._effects_in_place(lists, objective)], float)
        if objective != "incremental":
            worths /= self.caused.prices.for_batch([query.market for query, _ in lists]).rates[:, 0]
        in_one_currency: list[float] = worths.tolist()
        return in_one_currency

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """Return the fields that `explain` adds to a list's items: the parts of each one's score, and its reason."""
        fields = {**self.query_scorer.explain(query, items), "reason": self._finder.reasons(query, items)}
        if self.model.incremental:
            [in_sales] = self._effects_in_place([ItemsToScore(query, items)], "incremental")
            is_by_profit = self._finder.aim(query).used == "incremental_profit"
            money: IncrementalObjective = "incremental_profit" if is_by_profit else "incremental_value"
            [in_money] = self._effects_in_place([ItemsToScore(query, items)], money)
            fields["take"] = in_sales.take.tolist()
            fields["displaced"] = in_money.displaced.tolist()
            fields["organic"] = in_sales.unaided.tolist()
            fields["ite"] = in_sales.worth.tolist()
        return fields

    def _effects_in_place(self, lists: Sequence[ItemsToScore], objective: IncrementalObjective) -> list[Effects]:
        """Return the effects of each list's items, with the take that is left to each at its place in the list."""
        assert self.caused is not None
        queries = [query for query, _ in lists]
        users = self.query_scorer.users(queries, for_causes=True)
        causes = CausedBatch(self.caused, queries, users)
        features = self.scorer.features(users, padded([items for _, items in lists]))
        at_the_top = causes.effects(causes.describe(features), objective)
        in_place = []
        for row, (_, items) in enumerate(lists):
            effects = Effects(*(figures[row, : len(items)] for figures in at_the_top))
            in_place.append(effects._replace(take=effects.take * causes.competition.discounts(row, items)))
        return in_place
