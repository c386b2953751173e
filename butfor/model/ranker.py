"""Ranking eligible items by a model, for many requests at once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import cast

import numpy as np

from butfor.arrays import Floats, Ints, along, sigmoid, top
from butfor.catalogue import Catalogue
from butfor.eligibility import Eligible, Shelf
from butfor.ids import UNKNOWN
from butfor.model.model import CONTROL, ORGANIC, OUTCOME, SHOWN, TREATMENT, Model
from butfor.model.placement import Placement, Visitor
from butfor.model.scorer import dots
from butfor.model.shelves import Shelves
from butfor.settings import Objective

SIMILAR_POOL = 300  # items fetched by covariance, of which the most correlated are kept
FIRST_WALK = 32  # items fetched by p₁ before the incremental walk first asks whether it may stop
LONGEST_WALK = 2048  # past this, scoring the whole shelf is cheaper


@dataclass(slots=True)
class Ask:
    visitor: Visitor
    eligible: Eligible
    k: int
    objective: Objective = "outcome"
    similar_to: int = UNKNOWN  # a slot


@dataclass(slots=True)
class Ranked:
    slots: list[int]
    scores: list[float]  # the values of the objective


Users = Mapping[str, Floats]  # a vector for each ask, by scorer


class Ranker:
    def __init__(self, model: Model, catalogue: Catalogue) -> None:
        self.model, self.catalogue = model, catalogue
        self.placement = Placement(model, catalogue)
        self.shelves = Shelves(self.placement)

    def ask(
        self, visitor: Visitor, eligible: Eligible, k: int, objective: Objective, similar_to: str | None = None
    ) -> Ask:
        """What this model can do of a request: an objective that it lacks becomes `outcome`."""
        anchor = UNKNOWN if similar_to is None else int(self.catalogue.ids.find([similar_to])[0])
        return Ask(visitor, eligible, k, objective if self.model.incremental else "outcome", anchor)

    def rank(self, asks: Sequence[Ask]) -> list[Ranked]:
        """Each ask's best min(k, eligible) slots. Asks that are alike share a search."""
        groups: dict[object, list[int]] = defaultdict(list)
        for n, ask in enumerate(asks):
            groups[ask.eligible.shelf, ask.objective, ask.similar_to == UNKNOWN].append(n)
        ranked: dict[int, Ranked] = {}
        for members in groups.values():
            ranked.update(zip(members, self._rank_alike([asks[n] for n in members]), strict=True))
        return [ranked[n] for n in range(len(asks))]

    def scores(self, asks: Sequence[Ask], lists: Sequence[Sequence[int]]) -> list[list[float]]:
        """The value of each ask's objective for the slots in its list, which is not empty."""
        scores: list[list[float]] = [[] for _ in asks]
        for objective in {ask.objective for ask in asks}:
            members = [n for n, ask in enumerate(asks) if ask.objective == objective]
            width = max(len(lists[n]) for n in members)
            slots = np.array([[*lists[n], *[0] * (width - len(lists[n]))] for n in members])
            users = self._users(objective, [asks[n].visitor for n in members])
            for n, row in zip(members, self._values(objective, users, slots).tolist(), strict=True):
                scores[n] = row[: len(lists[n])]
        return scores

    def explain(self, visitor: Visitor, slots: Sequence[int]) -> dict[str, list[float]]:
        placement, listed = self.placement, np.array(slots, int)
        logits = {
            name: dots(placement.users(name, [visitor]), placement.items(name, listed)) for name in self.model.scorers
        }
        shift = logits[TREATMENT] - logits[CONTROL] if CONTROL in logits else np.zeros(len(slots))
        parts = {"outcome": sigmoid(logits[OUTCOME]), "exposure_shift": shift}
        if self.model.incremental:
            organic = sigmoid(logits[ORGANIC])
            parts |= {"organic": organic, "ite": sigmoid(logits[SHOWN]) - organic}
        return {name: values.tolist() for name, values in parts.items()}

    def _rank_alike(self, asks: Sequence[Ask]) -> Iterator[Ranked]:
        shelf, objective = asks[0].eligible.shelf, asks[0].objective
        depth = min(max(ask.k + len(ask.eligible.excluded) for ask in asks), len(shelf.slots))
        users = self._users(objective, [ask.visitor for ask in asks])
        basis = self.model.scorers[OUTCOME].taste_basis
        if not depth:
            best = np.zeros((len(asks), 0), np.int64)
        elif asks[0].similar_to != UNKNOWN and basis is not None:
            best = self._by_similarity(np.array([a.similar_to for a in asks]), basis, shelf, depth)
        elif objective == "outcome":
            best = self.shelves.best(OUTCOME, shelf, users[OUTCOME], depth)
        else:
            best = self._by_increment(objective, users, shelf, depth)
        values = self._values(objective, users, best)
        for ask, slots, scores in zip(asks, best.tolist(), values.tolist(), strict=True):
            if excluded := ask.eligible.excluded:
                kept = [slot not in excluded for slot in slots]
                slots, scores = list(compress(slots, kept)), list(compress(scores, kept))
            yield Ranked(slots[: ask.k], scores[: ask.k])

    def _users(self, objective: Objective, visitors: Sequence[Visitor]) -> Users:
        names = [OUTCOME] if objective == "outcome" else [SHOWN, ORGANIC]
        return {name: self.placement.users(name, visitors) for name in names}

    def _chances(self, scorer: str, users: Users, slots: Ints) -> Floats:
        return sigmoid(dots(users[scorer][:, None], self.placement.items(scorer, slots)))

    def _values(self, objective: Objective, users: Users, slots: Ints) -> Floats:
        if objective == "outcome":
            return self._chances(OUTCOME, users, slots)
        caused = self._chances(SHOWN, users, slots) - self._chances(ORGANIC, users, slots)
        return cast(Floats, caused * self._worth(objective, slots))

    def _worth(self, objective: Objective, slots: Ints) -> Floats:
        if objective == "incremental":
            return np.ones(())
        return np.fmax(self.catalogue.values[slots], 0)  # an item with no value is worth nothing

    def _by_similarity(self, anchors: Ints, basis: Floats, shelf: Shelf, depth: int) -> Ints:
        """Two items are alike when their scores are correlated across users."""

        def tastes(slots: Ints) -> Floats:
            centred = self.placement.items(OUTCOME, slots) - self.placement.mean_item
            return cast(Floats, centred @ basis)

        wanted = tastes(anchors)
        pool = self.shelves.best(OUTCOME, shelf, wanted @ basis.T, depth + SIMILAR_POOL)
        found = tastes(pool)
        likeness = np.vecdot(found, wanted[:, None]) / (np.linalg.norm(found, axis=2) + 1e-12)
        return along(pool, top(likeness, depth))

    def _by_increment(self, objective: Objective, users: Users, shelf: Shelf, depth: int) -> Ints:
        """Walk the index by p₁. As p₁ − p₀ ≤ p₁, nothing further on can beat a list whose last
        item is worth more than the p₁ reached."""
        worth = self._worth(objective, shelf.slots)
        best = np.zeros((len(users[SHOWN]), depth), np.int64)
        unsure, length = np.arange(len(best)), max(FIRST_WALK, 2 * depth)
        while len(unsure) and length <= LONGEST_WALK:
            some = {name: vectors[unsure] for name, vectors in users.items()}
            pool = self.shelves.best(SHOWN, shelf, some[SHOWN], length)
            values = self._values(objective, some, pool)
            order = top(values, depth)
            best[unsure] = along(pool, order)
            if length >= len(shelf.slots):
                return best
            reached = worth.max() * self._chances(SHOWN, some, pool[:, -1:])
            unsure = unsure[(along(values, order[:, -1:]) < reached).ravel()]
            length *= 4
        for n in unsure:
            p1, p0 = (sigmoid(self.placement.logits(name, users[name][n])[shelf.slots]) for name in (SHOWN, ORGANIC))
            best[n] = shelf.slots[top(((p1 - p0) * worth)[None], depth)]
        return best
