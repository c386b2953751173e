"""A model as the service would use it, but with no exploration and nothing logged."""

from collections.abc import Callable, Collection, Sequence
from random import Random

import numpy as np
from sqlalchemy import Connection

from butfor.arrays import Floats, Ints, lists_of
from butfor.catalogue.loading import load_catalogue
from butfor.ids import UNKNOWN
from butfor.log.history import CLOCK_SLACK, HistoryTypes
from butfor.model.model import OUTCOME, Model
from butfor.model.tables import dots
from butfor.offline.people import people_as_of
from butfor.organic.signals import history_signals
from butfor.people.attributes import read_user_attributes
from butfor.people.tombstones import Tombstones
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy, RecommendedList
from butfor.policy.query import DEFAULT_K, Query, Shopper
from butfor.settings import Objective
from butfor.times import NEVER, now


class OfflineModel:
    """One version, with today's catalogue, users' attributes and erasures. It reads histories as it needs them, so the
    connection must stay open."""

    def __init__(self, connection: Connection, model: Model, goal_types: Collection[str] = ()) -> None:
        self.model, catalogue = model, load_catalogue(connection)
        self._connection, self._types = connection, HistoryTypes(model.manifest.reward.events, goal_types)
        self.ranker = ModelRanker(model, catalogue)
        self.policy = Policy("model", Eligibility(catalogue), self.ranker)
        self._tombstones = Tombstones().updated(connection)
        self._attributes = read_user_attributes(connection) if model.uses_user_attributes else {}

    def known_users(self) -> list[str]:
        """Those that it was trained on, less the erased."""
        return [id_ for id_ in self.model.users if self._tombstones.erased_at(id_) == NEVER]

    def user(self, user_id: str) -> Shopper:
        """As the model was trained on them: with no history."""
        return Shopper(user_id, (), self._attributes.get(user_id, {}), [(user_id, self._tombstones.erased_at(user_id))])

    def users_as_of(self, asking: Sequence[tuple[str, int]]) -> list[Shopper]:
        """Each of these users with their links and history at an instant."""
        known = self._types, self.policy.catalogue, self._tombstones
        people = people_as_of(self._connection, asking, *known, with_attributes=self.model.uses_user_attributes)
        return [user for _, user in people]

    def recommend(self, user_ids: Sequence[str], k: int, objective: Objective) -> list[RecommendedList]:
        """Each user's top k among the available items."""
        return self.policy.recommend(self._queries(user_ids, k, objective), Random(0))

    def user_vectors(self, user_ids: Sequence[str]) -> Floats:
        """[users, width], by the outcome scorer, as trained."""
        queries = [Query(self.user(user_id), now()) for user_id in user_ids]
        return self.ranker.embeddings.users(OUTCOME, self.ranker.scoring.profiles(queries))

    def item_vectors(self, item_ids: Sequence[str]) -> Floats:
        """[items, width], by the outcome scorer. An item that is in neither model nor catalogue gets the prior."""
        vectors: Floats = self.model.scorers[OUTCOME].items[self.model.items.find(item_ids)]
        indices = self.policy.catalogue.ids.find(item_ids)
        vectors[indices != UNKNOWN] = self.ranker.embeddings.items(OUTCOME, indices[indices != UNKNOWN])
        return vectors

    def logits(self, user_ids: Sequence[str], item_ids: Sequence[str]) -> Floats:
        """The outcome's logit for each pair of a user and an item, as of now."""
        distinct, whose = np.unique(np.array(user_ids, object), return_inverse=True)
        return self._logits(whose, lambda some: self._queries(distinct[some].tolist()), item_ids)

    def logits_then(self, user_ids: Sequence[str], item_ids: Sequence[str], times: Sequence[int | None]) -> Floats:
        """The same for impressions, whose rewards must not be in the histories that they are scored by. So each is as
        of its time, or if it has none, of the model's training."""
        manifest = self.model.manifest
        numbers: dict[tuple[str, int], int] = {}
        instants = (at - 1 if at is not None and manifest.follows_history else manifest.watermark for at in times)
        whose = np.array([numbers.setdefault(each, len(numbers)) for each in zip(user_ids, instants, strict=True)])
        moments = list(numbers)

        def queries(some: Ints) -> list[Query]:
            asking = [moments[n] for n in some]
            users = self.users_as_of(asking)
            users = users if manifest.follows_history else [user._replace(history=()) for user in users]
            return [Query(user, at) for user, (_, at) in zip(users, asking, strict=True)]

        return self._logits(whose, queries, item_ids)

    def _logits(self, whose: Ints, queries: Callable[[Ints], list[Query]], item_ids: Sequence[str]) -> Floats:
        """`whose` numbers each item's query."""
        items, logits = np.array(self.policy.catalogue.meant_by(item_ids), object), np.zeros(len(item_ids))
        for some, rows in lists_of(whose):
            users = self.ranker.scoring.users(queries(some), "outcome")
            asked = items[rows].ravel().tolist()
            blend, typical = self.ranker.scoring.blend(OUTCOME), self.model.scorers[OUTCOME].items[-1]
            vectors = self.item_vectors(asked).reshape(*rows.shape, -1) if blend.vectors else typical
            logits[rows] = dots(users.vectors[OUTCOME][:, None], vectors)
            if users.outlook and self.model.organic:
                features = users.outlook.features(self.policy.catalogue.ids.find(asked).reshape(rows.shape))
                logits[rows] += blend.of(history_signals(features, self.model.organic.network))
        return logits

    def _queries(self, user_ids: Sequence[str], k: int = DEFAULT_K, objective: Objective = "outcome") -> list[Query]:
        at = now()
        return [
            Query(user, at, k, objective) for user in self.users_as_of([(id_, at + CLOCK_SLACK) for id_ in user_ids])
        ]
