"""The policy that each arm names."""

from collections.abc import Sequence
from dataclasses import replace

from butfor.catalogue.catalogue import Catalogue
from butfor.model.model import Model
from butfor.organic.content import ContentVectors
from butfor.policy.baseline_ranker import BaselineRanker, Popular, PopularRanker, RecentRanker
from butfor.policy.eligibility import Eligibility
from butfor.policy.exploration import Exploration
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy
from butfor.policy.query import Ordering
from butfor.policy.ranker import Ranker
from butfor.settings import Arm


class Policies:
    """Every arm's policy over one catalogue, and one for each model version. It never changes."""

    catalogue: Catalogue

    def __init__(
        self,
        catalogue: Catalogue,
        popular_ids: Sequence[str],
        models: Sequence[Model | None],
        exploration: Exploration,
        earlier: "Policies | None" = None,
    ) -> None:
        """The first of `models` is arm `model`'s own, if it has one. What `earlier` had set up is used again where it
        still holds."""
        self.catalogue, self.model = catalogue, models[0] if models else None
        self.eligibility: Eligibility = earlier.eligibility.over(catalogue) if earlier else Eligibility(catalogue)
        self._popular: Popular = (
            earlier._popular.over(catalogue, popular_ids) if earlier else Popular(catalogue, popular_ids)
        )
        self._content: ContentVectors | None = earlier._content if earlier else None
        ready = earlier._rankers if earlier else {}
        self._rankers: dict[Model, ModelRanker] = {
            model: self._ranker(model, ready.get(model)) for model in filter(None, models)
        }
        self.models = self._rankers.keys()

        never = replace(exploration, epsilon=0.0)
        own = self._rankers[self.model] if self.model else BaselineRanker(self._popular, fills=True)
        self._by_arm = {
            "model": Policy("model", self.eligibility, own, exploration),
            "baseline": Policy("baseline", self.eligibility, BaselineRanker(self._popular, fills=False), never),
            "holdout": Policy("holdout", self.eligibility, Ranker(), never),
        }
        self._by_rule = {
            "popular": Policy("model", self.eligibility, PopularRanker(self._popular), never),
            "recent": Policy("model", self.eligibility, RecentRanker(catalogue), never),
        }
        self._by_version = {
            model.version: Policy("model", self.eligibility, ranker, exploration)
            for model, ranker in self._rankers.items()
        }

    def of_arm(self, arm: Arm) -> Policy:
        """Until there is a model, arm `model` gets the baseline filled up with popular items, and explores."""
        return self._by_arm[arm]

    def of_version(self, version: int) -> Policy:
        """Arm `model`'s policy, ranked by this version if that is loaded."""
        return self._by_version.get(version) or self._by_arm["model"]

    def of(self, arm: Arm, ranker: Ordering, version: int | None = None) -> Policy:
        """For a query that asks for this ranker, which only arm `model` obeys."""
        if arm != "model":
            return self._by_arm[arm]
        return self._by_rule.get(ranker) or (self.of_version(version) if version else self._by_arm[arm])

    def _ranker(self, model: Model, earlier: ModelRanker | None) -> ModelRanker:
        if earlier and earlier.embeddings.catalogue is self.catalogue:
            return earlier
        ranker = (
            earlier.over(self.catalogue, self._content)
            if earlier
            else ModelRanker(model, self.catalogue, self._content)
        )
        self._content = ranker.content
        ranker.retrieval.searches.prepare(self.eligibility.available, every_length=earlier is None)
        return ranker
