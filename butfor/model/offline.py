"""A model as it was trained, for batch work: no exploration, no real-time updates, no log."""

from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection

from butfor.arrays import Floats
from butfor.catalogue import Catalogue
from butfor.eligibility import Rules
from butfor.ids import UNKNOWN
from butfor.model.model import OUTCOME, Model
from butfor.model.placement import Visitor, user_rows
from butfor.model.ranker import Ranker
from butfor.model.scorer import dots
from butfor.settings import Objective
from butfor.storage.changes import all_records
from butfor.storage.erasure import NEVER, Tombstones
from butfor.storage.schema import user_changes


class Offline:
    def __init__(self, connection: Connection, model: Model) -> None:
        self.model = model
        self.catalogue = Catalogue().updated(connection)
        self.ranker = Ranker(model, self.catalogue)
        self._rules = Rules(self.catalogue)
        self._tombstones = Tombstones().updated(connection)
        self._users = dict(all_records(connection, user_changes)) if len(model.user_vocabulary.tokens) else {}

    def known_users(self) -> list[str]:
        return [id_ for id_ in self.model.users if self._tombstones.erased_at(id_) == NEVER]

    def visitors(self, user_ids: Sequence[str]) -> list[Visitor]:
        rows = user_rows(self.model, user_ids, self._tombstones).tolist()
        return [
            Visitor(row, self._users.get(user_id, {}).get("attributes", {}))
            for user_id, row in zip(user_ids, rows, strict=True)
        ]

    def users(self, user_ids: Sequence[str]) -> Floats:
        return self.ranker.placement.users(OUTCOME, self.visitors(user_ids))

    def items(self, item_ids: Sequence[str]) -> Floats:
        vectors: Floats = self.model.scorers[OUTCOME].items[self.model.items.find(item_ids)]
        slots = self.catalogue.ids.find(item_ids)
        vectors[slots != UNKNOWN] = self.ranker.placement.items(OUTCOME, slots[slots != UNKNOWN])
        return vectors

    def logits(self, user_ids: Sequence[str], item_ids: Sequence[str]) -> Floats:
        return dots(self.users(user_ids), self.items(item_ids)) if user_ids else np.zeros(0)

    def recommend(self, user_ids: Sequence[str], k: int, objective: Objective) -> list[tuple[str, int, str, float]]:
        """Rows of user, position, item and score."""
        eligible = self._rules.for_request({})
        asks = [self.ranker.ask(each, eligible, k, objective) for each in self.visitors(user_ids)]
        return [
            (user_id, n + 1, self.catalogue.ids[slot], ranked.scores[n])
            for user_id, ranked in zip(user_ids, self.ranker.rank(asks), strict=True)
            for n, slot in enumerate(ranked.slots)
        ]
