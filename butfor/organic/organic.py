"""What training leaves of the organic model. It is stored in a model version."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from butfor.arrays import Floats, Ints
from butfor.organic.sparse import SparseRows
from butfor.times import NEVER

# The channels of the table of neighbours: how often two items share a person, or a visit; how often one follows the
# other; how strongly those three link them by way of a third item; and how alike their words and attributes are.
TABLES = "person", "visit", "follows", "two_steps", "alike"
KINDS = 4  # of event: the goals, the two commonest other types, and the rest
GOAL = 0
# What is known of each item, as of training.
ITEM_FACTS = (
    *("trending", "in_season", "popular", "tried", "unsold", "repeated", "returned_to", "new", "price"),
    "goes_with_any",  # how strongly the table of visits links it to an average visit
)


class OrganicFacts(BaseModel):
    """The part of it that the manifest holds."""

    kinds: dict[str, int]  # by event type, in lower case
    # A log may end long before butfor starts to keep it. Such a pause does not count as time that has passed.
    paused_at: int = NEVER
    paused_for: int = 0

    def kinds_of(self, types: Iterable[str]) -> Ints:
        """Each event type's number."""
        return np.fromiter((self.kinds.get(each.lower(), KINDS - 1) for each in types), np.int8)

    def unpaused(self, times: Ints) -> Ints:
        """With whatever came before the pause moved up to its end."""
        return times + (times <= self.paused_at) * self.paused_for if self.paused_for else times


@dataclass(frozen=True, eq=False)
class ScoringNetwork:
    """From a candidate's features to the log of the chance that it comes next: a linear part, plus two hidden layers.

    The layers see each feature only within the range that it had in training.
    """

    linear: Floats  # [features]
    lowest: Floats
    highest: Floats
    first: Floats  # [features, units]
    first_bias: Floats
    second: Floats  # [units, units]
    second_bias: Floats
    last: Floats  # [units]
    last_bias: Floats

    def scores(self, features: Floats) -> Floats:
        """For features [..., features]."""
        rows = features.reshape(-1, features.shape[-1])
        hidden = np.minimum(np.maximum(rows, self.lowest), self.highest) @ self.first
        hidden += self.first_bias
        hidden = np.maximum(hidden, 0, out=hidden) @ self.second
        hidden += self.second_bias
        scores: Floats = np.maximum(hidden, 0, out=hidden) @ self.last + rows @ self.linear + self.last_bias
        return scores.reshape(features.shape[:-1])


@dataclass(frozen=True, eq=False)
class ItemTables:
    """What the log says of the items, by their rows in the model."""

    neighbours: SparseRows  # items by items, with a channel for each of TABLES
    item_facts: Floats  # [items + 1, ITEM_FACTS]; the last row is for an item that is newer than the model


@dataclass(frozen=True, eq=False)
class OrganicModel:
    """The tables that retrieve and describe candidates, and the network that scores them."""

    facts: OrganicFacts
    tables: ItemTables
    network: ScoringNetwork
