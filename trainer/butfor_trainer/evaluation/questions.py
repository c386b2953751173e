"""Questions from the log, whose answers are what people went on to do, and how well lists answer them."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.policy.policy import Policy
from butfor.policy.query import Query, Shopper
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.timeline import Cuts

ASKED_AT_ONCE = 128

Lists = Sequence[Sequence[int]]  # of item indices, one for each question


@dataclass(frozen=True)
class Marks:
    """For each question, how good its list was."""

    ndcg: Floats
    hits: Ints
    reciprocal_rank: Floats


@dataclass(frozen=True)
class Questions:
    """Queries, each with the items that were its answer and the person whom it is about."""

    queries: Sequence[Query]
    answers: Sequence[set[int]]
    people: Ints

    @classmethod
    def at(cls, cuts: Cuts, past: PastEvents, k: int, counted: Bools) -> Self:
        """One for each cut that has any of the `counted` events to come."""
        events = past.timeline.events
        answers = [
            set(events.item[cut:end][counted[cut:end]].tolist()) for cut, end in zip(cuts.cut, cuts.end, strict=True)
        ]
        cuts, answers = cuts[np.array([bool(each) for each in answers], bool)], [each for each in answers if each]
        people = events.user[cuts.cut]
        asked = zip(people, past.histories(cuts), cuts.asked_at.tolist(), strict=True)
        return cls(
            [Query(Shopper(past.users[person], history), at, k) for person, history, at in asked], answers, people
        )

    def __len__(self) -> int:
        return len(self.queries)

    def marks(self, lists: Lists) -> Marks:
        """Of one list for each question."""
        k = self.queries[0].k
        found = np.zeros((len(self), k), bool)
        for row, items, answers in zip(found, lists, self.answers, strict=True):
            row[: len(items)] = [item in answers for item in items]
        discounts = 1 / np.log2(np.arange(k) + 2)
        ideal = discounts.cumsum()[[min(len(each), k) - 1 for each in self.answers]]
        return Marks(found @ discounts / ideal, found.sum(axis=1), found.any(axis=1) / (found.argmax(axis=1) + 1))


def lists_by(policy: Policy, queries: Sequence[Query]) -> Lists:
    """As the service would rank them."""
    batches = (queries[first : first + ASKED_AT_ONCE] for first in range(0, len(queries), ASKED_AT_ONCE))
    return [each.ranking.items for batch in batches for each in policy.recommend(batch, Random(0))]


def distinct_items(lists: Lists) -> int:
    """How much of the catalogue they show."""
    return len({item for items in lists for item in items})
