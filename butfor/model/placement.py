"""A model and a catalogue together: a vector for every item and user, known to the model or not."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.attributes import patched
from butfor.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.model.adaptation import adapted
from butfor.model.model import OUTCOME, Model
from butfor.storage.erasure import Tombstones


@dataclass(slots=True)
class Visitor:
    """A user, as far as they are known when they ask."""

    row: int = UNKNOWN
    attributes: Mapping[str, Any] = field(default_factory=dict)  # used only for an unknown row
    recent: Sequence[str] = ()  # the items of their events since the watermark


def user_rows(model: Model, user_ids: Sequence[str], tombstones: Tombstones) -> Ints:
    """A user who was erased after the model was trained is unknown to it."""
    rows = model.users.find(user_ids)
    if tombstones.times:
        rows[[tombstones.erased_at(id_) >= model.manifest.watermark for id_ in user_ids]] = UNKNOWN
    return rows


class Placement:
    """Items that the model lacks are numbered on from its last row, and placed by attributes."""

    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.catalogue = model, catalogue
        self.rows = model.items.find_all(catalogue.ids)  # by slot
        self.first_new = len(model.items) + 1
        new = np.flatnonzero(self.rows == UNKNOWN)
        self.slots = catalogue.ids.find_all(model.items)  # by row, for the model's own items
        self.rows[new] = self.first_new + np.arange(len(new))
        encode = model.item_vocabulary.encode
        self.new_items = {
            name: encode(catalogue.attributes, new, scorer.item_encoder, scorer.items[-1])
            for name, scorer in model.scorers.items()
        }
        self._any_new = len(new) > 0

    def items(self, scorer: str, slots: Ints) -> Floats:
        rows, known = self.rows[slots], self.model.scorers[scorer].items
        vectors: Floats = known.take(rows, axis=0, mode="clip")
        if self._any_new:
            new = rows >= self.first_new
            vectors[new] = self.new_items[scorer][rows[new] - self.first_new]
        return vectors

    def logits(self, scorer: str, user: Floats) -> Floats:
        """For every slot."""
        known, new = self.model.scorers[scorer].items, self.new_items[scorer]
        return np.concatenate([known @ user, new @ user])[self.rows]

    @cached_property
    def mean_item(self) -> Floats:
        items = self.model.scorers[OUTCOME].items
        mean: Floats = items[:: len(items) // 10_000 + 1].mean(axis=0)
        return mean

    def users(self, scorer: str, visitors: Sequence[Visitor]) -> Floats:
        tables = self.model.scorers[scorer]
        vectors: Floats = tables.users[[visitor.row for visitor in visitors]]
        described = [(n, v.attributes) for n, v in enumerate(visitors) if v.attributes and v.row == UNKNOWN]
        if described:
            places = np.array([n for n, _ in described])
            vectors[places] = self.model.user_vocabulary.encode(
                patched({}, described), places, tables.user_encoder, tables.users[-1]
            )
        if recent := [item_id for visitor in visitors for item_id in visitor.recent]:
            slots = self.catalogue.ids.find(recent)
            whose = np.repeat(np.arange(len(visitors)), [len(v.recent) for v in visitors])
            listed = slots != UNKNOWN
            known = np.array([visitor.row != UNKNOWN for visitor in visitors])
            vectors = adapted(tables, vectors, known, whose[listed], self.items(scorer, slots[listed]))
        return vectors
