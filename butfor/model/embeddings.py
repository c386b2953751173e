"""A vector for every user, and for every item of a catalogue, whether or not the model was trained on them."""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.attributes import patch_attributes
from butfor.catalogue.catalogue import Catalogue
from butfor.growing import with_rows
from butfor.ids import UNKNOWN
from butfor.model.adaptation import adapt_user_vectors
from butfor.model.model import OUTCOME, Model

_MEAN_ITEM_SAMPLE = 10_000  # items, at most


class UserProfile(NamedTuple):
    """The facts about a user from which a model derives their vector."""

    row: int = UNKNOWN  # in the model's table of users
    attributes: Mapping[str, Any] = MappingProxyType({})  # used only if the row is UNKNOWN
    liked: Sequence[str] = ()  # the ids of items that they have liked since the model was trained, oldest first


class Embeddings:
    """The user and item vectors of one model, for the items of one catalogue.

    An item has an *index* in the catalogue, and a *row* in the model. The model's own items are followed by one row for
    the *prior*, the vector of an item of which nothing is known. The catalogue's items that the model lacks get the
    rows after that, and vectors from their attributes.

    The model has a set of vectors for each of its predictions, so methods take the prediction's name, such as OUTCOME.
    """

    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model = model
        self.catalogue = catalogue
        self._prior_row = len(model.items)
        self.first_new_row = self._prior_row + 1
        self.index_of_row = catalogue.ids.find_all(model.items)  # for the model's own items

        rows = model.items.find_all(catalogue.ids)
        new_indices = np.flatnonzero(rows == UNKNOWN)
        rows[new_indices] = self.first_new_row + np.arange(len(new_indices))
        self._rows_then_prior = np.append(rows, np.int32(self._prior_row))  # so that UNKNOWN (−1) finds the prior
        self.row_of_index = self._rows_then_prior[:-1]

        # Training numbers items as the catalogue does, so up to some point every item's row equals its index.
        differs = np.append(rows != np.arange(len(rows)), True)
        self._first_renumbered = min(int(differs.argmax()), len(model.items))

        self._new_item_count = len(new_indices)
        self._new_item_vectors = self._vectors_from_attributes(new_indices)

    def over(self, catalogue: Catalogue, described: Ints) -> "Embeddings":
        """Return the vectors for a later catalogue, in which only the `described` items are new or have changed."""
        later = copy(self)
        later.catalogue = catalogue
        added = np.arange(len(self.row_of_index), len(catalogue.ids), dtype=np.int32)
        if len(added):
            later._give_rows(added)
        rows = later.row_of_index[described]
        is_new = rows >= self.first_new_row
        if is_new.any():
            later._new_item_vectors = {
                prediction: with_rows(self._new_item_vectors[prediction], rows[is_new] - self.first_new_row, vectors)
                for prediction, vectors in later._vectors_from_attributes(described[is_new]).items()
            }
        return later

    def _give_rows(self, added: Ints) -> None:
        """Give rows to the items that have been added at the end of the catalogue."""
        rows = self.model.items.find(self.catalogue.ids.take(added.tolist()))
        is_new = rows == UNKNOWN
        if not is_new.all():
            self.index_of_row = self.index_of_row.copy()
            self.index_of_row[rows[~is_new]] = added[~is_new]
        new_count = int(np.count_nonzero(is_new))
        rows[is_new] = self.first_new_row + self._new_item_count + np.arange(new_count)
        self._new_item_count += new_count
        self._rows_then_prior = np.concatenate([self.row_of_index, rows, self._rows_then_prior[-1:]])
        self.row_of_index = self._rows_then_prior[:-1]

    def _vectors_from_attributes(self, indices: Ints) -> dict[str, Floats]:
        """Return each prediction's vectors for the items with these ascending indices, as their attributes predict."""
        return {
            prediction: self.model.item_vocabulary.encode(
                self.catalogue.attributes, indices, encoder=tables.item_encoder, prior=tables.items[-1]
            )
            for prediction, tables in self.model.predictions.items()
        }

    def rows_of_indices(self, indices: Ints) -> Ints:
        """Return the model's row for each item index, in the same shape. UNKNOWN gets the default vector's row."""
        return self._rows_then_prior[indices]

    def rows_of_ids(self, item_ids: Sequence[str]) -> Ints:
        """Return the model's row for each item id, even if the catalogue lacks the item.

        An item that only the catalogue has gets a row of its own, after the trained ones. An item that is in neither
        the model nor the catalogue gets the row of the prior, the default vector for an item of which nothing is known.
        """
        trained_rows = self.model.items.find(item_ids)
        other_rows = self.rows_of_indices(self.catalogue.ids.find(item_ids))
        return np.where(trained_rows == UNKNOWN, other_rows, trained_rows)

    def split_trained_and_new(self, indices: Ints) -> tuple[Ints, Ints]:
        """Split sorted item indices in two: the rows of the items that the model has, and the indices of the others."""
        split = indices.searchsorted(np.int32(self._first_renumbered))
        same_as_rows = indices[:split]
        other_indices = indices[split:]
        other_rows = self.row_of_index[other_indices]
        is_new = other_rows >= self.first_new_row
        trained_rows = same_as_rows if is_new.all() else np.append(same_as_rows, other_rows[~is_new])
        return trained_rows, other_indices[is_new]

    def items(self, prediction: str, indices: Ints) -> Floats:
        """Return the vectors of the items at these catalogue indices, as [*indices.shape, width].

        `prediction` names which of the model's sets of vectors to use, such as OUTCOME.
        """
        return self.items_in_rows(prediction, self.rows_of_indices(indices))

    def items_in_rows(self, prediction: str, rows: Ints) -> Floats:
        """Return the item vectors in these rows of the model, as [*rows.shape, width].

        `prediction` names which of the model's sets of vectors to use, such as OUTCOME.
        """
        vectors: Floats = self.model.predictions[prediction].items.take(rows, axis=0, mode="clip")
        if self._new_item_count:
            is_new = rows >= self.first_new_row
            vectors[is_new] = self._new_item_vectors[prediction][rows[is_new] - self.first_new_row]
        return vectors

    @cached_property
    def mean_item(self) -> Floats:
        """The mean of the item vectors that predict rewards, over an evenly spaced sample of the model's items."""
        items = self.model.predictions[OUTCOME].items
        mean: Floats = items[:: len(items) // _MEAN_ITEM_SAMPLE + 1].mean(axis=0)
        return mean

    def users(self, prediction: str, profiles: Sequence[UserProfile]) -> Floats:
        """Return each user's vector for one of the model's predictions, such as OUTCOME, as [users, width].

        A user starts from their trained vector. One whom the model does not know starts from their attributes, or else
        from the default vector. The vector is then moved by the items that the user has liked since training.
        """
        tables = self.model.predictions[prediction]
        vectors: Floats = tables.users.take([profile.row for profile in profiles], axis=0)

        described = [
            (position, profile.attributes)
            for position, profile in enumerate(profiles)
            if profile.attributes and profile.row == UNKNOWN
        ]
        if described:
            newcomers = np.array([position for position, _ in described])
            vectors[newcomers] = self.model.user_vocabulary.encode(
                patch_attributes({}, described), newcomers, encoder=tables.user_encoder, prior=tables.users[-1]
            )

        if tables.taste_basis is None or not any(profile.liked for profile in profiles):
            return vectors
        liked_ids = [item_id for profile in profiles for item_id in profile.liked]
        indices = self.catalogue.ids.find(liked_ids)
        user_of_event = np.arange(len(profiles)).repeat([len(profile.liked) for profile in profiles])
        listed = indices != UNKNOWN
        return adapt_user_vectors(
            tables,
            vectors,
            is_known=np.array([profile.row != UNKNOWN for profile in profiles]),
            user_of_event=user_of_event[listed],
            liked_vectors=self.items(prediction, indices[listed]),
        )
