"""A model and a catalogue together: a vector for every item and user, known to the model or not."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.attributes import patched
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.model.adaptation import adapted
from butfor.model.model import OUTCOME, Model
from butfor.organic.content import ContentVectors
from butfor.organic.features import NeighbourTables


class Profile(NamedTuple):
    """What a model places a user by."""

    row: int = UNKNOWN  # in the model's table of users
    attributes: Mapping[str, Any] = MappingProxyType({})  # used only for an unknown row
    liked: Sequence[str] = ()  # items that they have liked since the model was trained, oldest first


class Embeddings:
    """Vectors by each of a model's scorers, for the items of one catalogue.

    An item has an *index* in the catalogue, and a *row* in the model. Items that the model lacks get
    rows past its last, and vectors from their attributes.
    """

    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.catalogue = model, catalogue
        self.row_of_index = model.items.find_all(catalogue.ids)
        self.index_of_row = catalogue.ids.find_all(model.items)  # for the model's own items
        self.first_new_row = len(model.items) + 1
        new = np.flatnonzero(self.row_of_index == UNKNOWN)
        self.row_of_index[new] = self.first_new_row + np.arange(len(new))
        # Training numbers items as the catalogue does, so most have their index as their row.
        self._alike = int(np.append(self.row_of_index != np.arange(len(self.row_of_index)), True).argmax())
        self._alike = min(self._alike, len(model.items))
        encode = model.item_vocabulary.encode
        self._new_items = {
            name: encode(catalogue.attributes, new, scorer.item_encoder, scorer.items[-1])
            for name, scorer in model.scorers.items()
        }
        self._any_new = len(new) > 0

    def shelf(self, content: ContentVectors) -> NeighbourTables | None:
        """The organic model's tables, if there are any, for the same catalogue."""
        if (organic := self.model.organic) is None:
            return None
        return NeighbourTables(organic.facts, organic.tables, content, self.row_of_index, self.index_of_row)

    def rows_of(self, indices: Ints) -> tuple[Ints, Ints]:
        """Of these items, which are in order: the rows of those that the model has, and the indices of the others."""
        alike = indices.searchsorted(np.int32(self._alike))
        rest = self.row_of_index[indices[alike:]]
        new = rest >= self.first_new_row
        return indices[:alike] if new.all() else np.append(indices[:alike], rest[~new]), indices[alike:][new]

    def items(self, scorer: str, indices: Ints) -> Floats:
        """The vectors of these items: the shape of `indices`, with one more axis."""
        rows = self.row_of_index[indices]
        vectors: Floats = self.model.scorers[scorer].items.take(rows, axis=0, mode="clip")
        if self._any_new:
            new = rows >= self.first_new_row
            vectors[new] = self._new_items[scorer][rows[new] - self.first_new_row]
        return vectors

    def logits(self, scorer: str, user: Floats) -> Floats:
        """One user's logit for every item, by index."""
        known, new = self.model.scorers[scorer].items, self._new_items[scorer]
        return np.concatenate([known @ user, new @ user])[self.row_of_index]

    @cached_property
    def mean_item(self) -> Floats:
        """The mean outcome vector, over a sample of the model's items."""
        items = self.model.scorers[OUTCOME].items
        mean: Floats = items[:: len(items) // 10_000 + 1].mean(axis=0)
        return mean

    def users(self, scorer: str, profiles: Sequence[Profile]) -> Floats:
        """[users, width]: the trained vector, or one from attributes, moved by what the user has liked since."""
        tables = self.model.scorers[scorer]
        vectors: Floats = tables.users[[profile.row for profile in profiles]]

        described = [(n, each.attributes) for n, each in enumerate(profiles) if each.attributes and each.row == UNKNOWN]
        if described:
            newcomers, attributes = np.array([n for n, _ in described]), patched({}, described)
            vectors[newcomers] = self.model.user_vocabulary.encode(
                attributes, newcomers, tables.user_encoder, tables.users[-1]
            )

        if liked := [item_id for profile in profiles for item_id in profile.liked]:
            indices = self.catalogue.ids.find(liked)
            whose = np.repeat(np.arange(len(profiles)), [len(profile.liked) for profile in profiles])
            listed = indices != UNKNOWN
            known = np.array([profile.row != UNKNOWN for profile in profiles])
            vectors = adapted(tables, vectors, known, whose[listed], self.items(scorer, indices[listed]))
        return vectors
