"""The step that scores: what an item is worth to a user, by an objective."""

from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from butfor.arrays import Floats, Ints, sigmoid
from butfor.model.embeddings import Embeddings, Profile
from butfor.model.model import CONTROL, ORGANIC, OUTCOME, SHOWN, TREATMENT, Model
from butfor.model.scorer import dots
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation
from butfor.settings import Objective
from butfor.times import DAY

FOLLOWED_FOR = 7 * DAY  # how long a liked item moves a user's vector, if no training takes it in sooner

UserVectors = Mapping[str, Floats]  # [queries, width], by scorer


def history_start(model: Model, at: int) -> int:
    """The instant after which a user's events are news to this model."""
    return max(at - FOLLOWED_FOR, model.manifest.watermark)


class Scoring:
    """Scores the items of one catalogue by one model."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings, self._model = embeddings, embeddings.model

    def profiles(self, queries: Sequence[Query]) -> list[Profile]:
        """What the model makes of each query's user."""
        users = [query.user for query in queries]
        rows = self._model.user_rows([user.id for user in users], [user.erased_at for user in users])
        return [
            Profile(row, query.user.attributes, self._liked(query)) for row, query in zip(rows, queries, strict=True)
        ]

    def users(self, queries: Sequence[Query], objective: Objective) -> UserVectors:
        """The users' vectors, by the scorers that this objective needs."""
        profiles, scorers = self.profiles(queries), [OUTCOME] if objective == "outcome" else [SHOWN, ORGANIC]
        return {scorer: self._embeddings.users(scorer, profiles) for scorer in scorers}

    def scores(self, objective: Objective, users: UserVectors, indices: Ints) -> Floats:
        """The objective's value, for a row of item indices for each user."""
        if objective == "outcome":
            return self.chances(OUTCOME, users, indices)
        caused = self.chances(SHOWN, users, indices) - self.chances(ORGANIC, users, indices)
        return cast(Floats, caused * self.worth(objective, indices))

    def chances(self, scorer: str, users: UserVectors, indices: Ints) -> Floats:
        """One scorer's probabilities, in the shape of `indices`."""
        return sigmoid(dots(users[scorer][:, None], self._embeddings.items(scorer, indices)))

    def worth(self, objective: Objective, indices: Ints) -> Floats:
        """What a caused sale of each item counts for. By value, one that has none is worth nothing."""
        if objective == "incremental":
            return np.ones(())
        return np.fmax(self._embeddings.catalogue.values[indices], 0)

    def explain(self, query: Query, items: Sequence[int]) -> Explanation:
        """What the `explain` field adds to these items."""
        embeddings, profiles, indices = self._embeddings, self.profiles([query]), np.array(items, int)
        logits = {
            name: dots(embeddings.users(name, profiles), embeddings.items(name, indices))
            for name in self._model.scorers
        }
        shift = logits[TREATMENT] - logits[CONTROL] if CONTROL in logits else np.zeros(len(items))
        parts = {"outcome": sigmoid(logits[OUTCOME]), "exposure_shift": shift}
        if self._model.incremental:
            organic = sigmoid(logits[ORGANIC])
            parts |= {"organic": organic, "ite": sigmoid(logits[SHOWN]) - organic}
        return {name: values.tolist() for name, values in parts.items()}

    def _liked(self, query: Query) -> Sequence[str]:
        """The items of the user's reward events that are news to the model, each once."""
        if not query.user.history:
            return ()
        since, rewarding = history_start(self._model, query.at), self._model.manifest.reward.events
        news = (event for event in query.user.history if event.timestamp > since and event.type in rewarding)
        return list(dict.fromkeys(event.item_id for event in news))
