"""A model as it was trained: no exploration, no real-time updates, and nothing logged."""

from collections.abc import Sequence
from random import Random

import numpy as np
from sqlalchemy import Connection

from butfor.arrays import Floats
from butfor.catalogue.loading import load_catalogue
from butfor.ids import UNKNOWN
from butfor.model.model import OUTCOME, Model
from butfor.model.scorer import dots
from butfor.people.attributes import read_user_attributes
from butfor.people.tombstones import Tombstones
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy, Recommendation
from butfor.policy.query import DEFAULT_K, Query, User
from butfor.settings import Objective
from butfor.times import NEVER, now


class OfflineModel:
    """One version, with today's catalogue, users' attributes and erasures."""

    def __init__(self, connection: Connection, model: Model) -> None:
        self.model, catalogue = model, load_catalogue(connection)
        self.ranker = ModelRanker(model, catalogue)
        self.policy = Policy("model", Eligibility(catalogue), self.ranker)
        self._tombstones = Tombstones().updated(connection)
        self._attributes = read_user_attributes(connection) if model.uses_user_attributes else {}

    def known_users(self) -> list[str]:
        """Those that it was trained on, less the erased."""
        return [id_ for id_ in self.model.users if self._tombstones.erased_at(id_) == NEVER]

    def user(self, user_id: str) -> User:
        """With no history beyond what the model has learned."""
        return User(user_id, (), self._attributes.get(user_id, {}), self._tombstones.erased_at(user_id))

    def recommend(self, user_ids: Sequence[str], k: int, objective: Objective) -> list[Recommendation]:
        """Each user's top k among the available items."""
        return self.policy.recommend(self._queries(user_ids, k, objective), Random(0))

    def user_vectors(self, user_ids: Sequence[str]) -> Floats:
        """[users, width], by the outcome scorer."""
        return self.ranker.embeddings.users(OUTCOME, self.ranker.scoring.profiles(self._queries(user_ids)))

    def item_vectors(self, item_ids: Sequence[str]) -> Floats:
        """[items, width], by the outcome scorer. An item that is in neither model nor catalogue gets the prior."""
        vectors: Floats = self.model.scorers[OUTCOME].items[self.model.items.find(item_ids)]
        indices = self.policy.catalogue.ids.find(item_ids)
        vectors[indices != UNKNOWN] = self.ranker.embeddings.items(OUTCOME, indices[indices != UNKNOWN])
        return vectors

    def logits(self, user_ids: Sequence[str], item_ids: Sequence[str]) -> Floats:
        """The outcome's logit for each pair of a user and an item."""
        return dots(self.user_vectors(user_ids), self.item_vectors(item_ids)) if user_ids else np.zeros(0)

    def _queries(self, user_ids: Sequence[str], k: int = DEFAULT_K, objective: Objective = "outcome") -> list[Query]:
        at = now()
        return [Query(self.user(user_id), at, k, objective) for user_id in user_ids]
