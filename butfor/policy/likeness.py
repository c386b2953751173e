"""Retrieving for `similar_to`: the items most like an anchor item.

Likeness is the sum of three measures, each from 0 or −1 up to 1: of the items' words and attributes, of how often
people have both, and of how their scores go together across users. A model that does not follow histories has only
the last.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np

from butfor.arrays import Floats, Ints, along, top
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings
from butfor.model.model import OUTCOME
from butfor.organic.content import ContentVectors
from butfor.organic.features import NeighbourTables
from butfor.organic.organic import TABLES
from butfor.organic.sparse import SparseRows
from butfor.policy.eligibility import Eligible
from butfor.policy.item_set import ItemSet
from butfor.policy.query import Query
from butfor.policy.ranker import Reason
from butfor.policy.search import Searches

SIMILAR_CANDIDATES = 300  # items fetched by each measure beyond those needed, of which the most alike are kept
TASTE_WEIGHT = 0.2  # vectors are coarse: they order what neither words nor neighbours tell apart
_TOGETHER = np.isin(TABLES, ["person", "visit"]).astype(np.float32) / 2


class Likeness:
    """Compares the items of one catalogue."""

    def __init__(
        self, embeddings: Embeddings, searches: Searches, content: ContentVectors | None, shelf: NeighbourTables | None
    ) -> None:
        self._embeddings, self._searches, self._content, self._shelf = embeddings, searches, content, shelf
        self._basis, self._size = embeddings.model.scorers[OUTCOME].taste_basis, len(embeddings.catalogue.ids)

    def anchor(self, query: Query) -> int:
        """The index of the query's `similar_to` item, or UNKNOWN if there is none that the model can compare."""
        if query.similar_to is None or (self._basis is None and self._content is None):
            return UNKNOWN
        return int(self._embeddings.catalogue.ids.find([query.similar_to])[0])

    def most_alike(self, anchors: Ints, eligible: Eligible, depth: int) -> Ints:
        """[anchors, depth]: the items of a shared set that are most like each, under any boosts; best first."""
        parts = eligible.boosting.parts(eligible.base) if eligible.boosting else [eligible.base]
        candidates = np.hstack([self._candidates(anchors, part, depth) for part in parts])
        totals = np.where(candidates == UNKNOWN, -np.inf, sum(self._measures(anchors, candidates).values()))
        if eligible.boosting:
            totals = eligible.boosting.applied(totals, candidates)
        return along(candidates, top(totals, depth))

    def _candidates(self, anchors: Ints, items: ItemSet, depth: int) -> Ints:
        count, candidates = depth + SIMILAR_CANDIDATES, np.tile(items.indices[:depth], (len(anchors), 1))
        if self._basis is not None:
            candidates = self._searches.best(OUTCOME, items, self._tastes(anchors) @ self._basis.T, count)
        likeness = [(self._content.alike(_alone(anchors)), np.ones(1))] if self._content is not None else []
        likeness += [(self._shelf.neighbours_of(_alone(anchors)), _TOGETHER)] if self._shelf else []
        for source, mix in likeness:
            candidates = np.hstack([candidates, source.best(count, mix, items.marks(self._size), candidates)])
        return candidates

    def reasons(self, anchor: int, items: Sequence[int]) -> list[Reason]:
        """Whether each item rather goes with the anchor, or is like it."""
        measures = self._measures(np.array([anchor]), np.array([items], int))
        together = measures.get("together", np.zeros((1, len(items)))) > measures.get("words", 0)
        item_id = self._embeddings.catalogue.ids[anchor]
        return [Reason(kind="goes_with" if each else "alike", item_id=item_id) for each in together[0]]

    def _measures(self, anchors: Ints, candidates: Ints) -> dict[str, Floats]:
        measures = {}
        if self._basis is not None:
            wanted, found = _unit(self._tastes(anchors)), _unit(self._tastes(candidates))
            measures["taste"] = TASTE_WEIGHT * np.vecdot(found, wanted[:, None])
        if self._content is not None:
            measures["words"] = self._content.likeness(_alone(anchors), candidates)[..., 0]
        if self._shelf:
            measures["together"] = np.sqrt(
                self._shelf.neighbours_of(_alone(anchors)).at(candidates, self._size) @ _TOGETHER
            )
        return measures

    def _tastes(self, indices: Ints) -> Floats:
        centred = self._embeddings.items(OUTCOME, indices) - self._embeddings.mean_item
        return cast(Floats, centred @ cast(Floats, self._basis))


def _alone(anchors: Ints) -> SparseRows:
    """Each as a history of one event."""
    return SparseRows.of_lists(anchors[:, None])


def _unit(vectors: Floats) -> Floats:
    return cast(Floats, vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12))
