"""The step that scores: what an item is worth to a user, by an objective."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import numpy as np

from butfor.arrays import Floats, Ints, sigmoid
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings, Profile
from butfor.model.manifest import Blend
from butfor.model.model import CONTROL, ORGANIC, OUTCOME, SHOWN, TREATMENT
from butfor.model.tables import dots
from butfor.organic.features import FeatureBuilder, NeighbourTables
from butfor.organic.histories import as_arrays
from butfor.organic.signals import history_signals
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation
from butfor.settings import Objective
from butfor.times import DAY

FOLLOWED_FOR = 7 * DAY  # how long a liked item moves a user's vector, in a model that does not follow whole histories
FOLLOWED = 50  # of a user's latest events, at most

_VECTORS_ALONE = Blend()

UserVectors = Mapping[str, Floats]  # [queries, width], by scorer


class Users(NamedTuple):
    """What a model makes of the users of a batch of queries."""

    vectors: UserVectors
    outlook: FeatureBuilder | None = None  # where there is an organic model

    def of(self, rows: list[int]) -> "Users":
        """Some of them."""
        if rows == list(range(len(next(iter(self.vectors.values()))))):
            return self
        return Users({name: each[rows] for name, each in self.vectors.items()}, self.outlook and self.outlook.of(rows))


class Scoring:
    """Scores the items of one catalogue by one model."""

    def __init__(self, embeddings: Embeddings, shelf: NeighbourTables | None) -> None:
        self._embeddings, self._model, self._shelf = embeddings, embeddings.model, shelf
        self._rewards = {each.lower() for each in self._model.manifest.reward.events}
        self._follows_vectors = self.blend(OUTCOME).vectors or self._model.incremental

    def profiles(self, queries: Sequence[Query]) -> list[Profile]:
        """What places each query's user among the vectors."""
        rows = self._model.person_rows([query.user.ids for query in queries])
        return [
            Profile(row, query.user.attributes, self._liked(query, row))
            for row, query in zip(rows, queries, strict=True)
        ]

    def users(self, queries: Sequence[Query], objective: Objective) -> Users:
        """As far as this objective needs them. If their memos have them all from one batch, they come from there."""
        scorers = (OUTCOME,) if objective == "outcome" else (SHOWN, ORGANIC)
        memos = [({} if query.memo is None else query.memo, (self, scorers, *query.basket)) for query in queries]
        batches, rows = zip(*(memo.get(key, (None, 0)) for memo, key in memos), strict=True)
        if isinstance(batches[0], Users) and all(each is batches[0] for each in batches):
            return batches[0].of(list(rows))
        users = self._users(queries, scorers)
        for row, (memo, key) in enumerate(memos):
            memo[key] = users, row
        return users

    def _users(self, queries: Sequence[Query], scorers: Sequence[str]) -> Users:
        profiles = self.profiles(queries)
        return Users({scorer: self._embeddings.users(scorer, profiles) for scorer in scorers}, self.outlook(queries))

    def outlook(self, queries: Sequence[Query]) -> FeatureBuilder | None:
        """The organic model's view of their histories. Events on items that the catalogue lacks are passed over."""
        if self._shelf is None:
            return None
        histories, asked_at = [query.history for query in queries], [query.at for query in queries]
        return FeatureBuilder(
            self._shelf, as_arrays(histories, asked_at, self._embeddings.catalogue.ids, self._shelf.facts)
        )

    def blend(self, scorer: str) -> Blend:
        """How this scorer weighs a history."""
        return self._model.manifest.blends.get(scorer, _VECTORS_ALONE)

    def scores(self, objective: Objective, users: Users, indices: Ints) -> Floats:
        """The objective's value, for a row of item indices for each user."""
        if objective == "outcome":
            return sigmoid(*self.logits([OUTCOME], users, indices))
        p1, p0 = map(sigmoid, self.logits([SHOWN, ORGANIC], users, indices))
        return cast(Floats, (p1 - p0) * self.worth(objective, indices))

    def logits(self, scorers: Sequence[str], users: Users, indices: Ints) -> list[Floats]:
        """Each scorer's, in the shape of `indices`."""
        organic = self._model.organic
        signals = history_signals(users.outlook.features(indices), organic.network) if users.outlook and organic else {}
        found = []
        for scorer in scorers:
            blend = self.blend(scorer)
            items = self._embeddings.items(scorer, indices) if blend.vectors else self._model.scorers[scorer].items[-1]
            found.append(dots(users.vectors[scorer][:, None], items) + (blend.of(signals) if signals else 0))
        return found

    def worth(self, objective: Objective, indices: Ints) -> Floats:
        """What a caused sale of each item counts for. By value, one that has none is worth nothing."""
        if objective == "incremental":
            return np.ones(())
        return np.fmax(self._embeddings.catalogue.values[indices], 0)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """The figures that the `explain` field adds to these items."""
        users = self._users([query], names := list(self._model.scorers))
        logits = {
            name: each[0] for name, each in zip(names, self.logits(names, users, np.array([items], int)), strict=True)
        }
        shift = logits[TREATMENT] - logits[CONTROL] if CONTROL in logits else np.zeros(len(items))
        parts = {"outcome": sigmoid(logits[OUTCOME]), "exposure_shift": shift}
        if self._model.incremental:
            organic = sigmoid(logits[ORGANIC])
            parts |= {"organic": organic, "ite": sigmoid(logits[SHOWN]) - organic}
        return {name: values.tolist() for name, values in parts.items()}

    def _liked(self, query: Query, row: int) -> Sequence[str]:
        """The items that move the user's vector, each once: those of the events that it was not trained on."""
        if not (query.user.history or query.basket) or not self._follows_vectors:
            return ()
        manifest, history = self._model.manifest, query.user.history
        if not manifest.follows_history:
            since = max(query.at - FOLLOWED_FOR, manifest.watermark)
            history = [each for each in history if each.timestamp > since and not each.imported]
        elif row != UNKNOWN:
            history = [each for each in history if each.received_at > manifest.watermark]
        # Where the organic model is weighed it has the other types, which would count twice.
        if self.blend(OUTCOME).signals or not manifest.follows_history:
            history = [each for each in history if each.type.lower() in self._rewards]
        return list(dict.fromkeys([*(each.item_id for each in history[-FOLLOWED:]), *query.basket]))
