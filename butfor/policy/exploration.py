"""The last step: random exposure, and the exact probability of whatever ends up shown.

N items are eligible, the list has k ≤ N places, a share ε of lists explore, and q = ε / (kN).

    the item at position j is    slot                slate
    the one ranked j             1 − q(N + k − 2)    1 − ε + ε/N
    another of the top k         2q                  ε/N
    any other                    q                   ε/N

In `slot`, the item ranked j leaves its place when position j is drawn with another item (N − 1
ways), or it is itself drawn for another position (k − 1 ways). Another of the top k arrives at j by
being drawn for it, or by the swap when the item ranked j is drawn for its place.

`shortlist` is, with equal chance, a `slot` draw among all N or among M of them: the list's own and the best others.
So its propensity is the mean of `slot`'s for N and for M, where an item outside the shortlist has none.

A reranked list goes on behind its k positions. There, the items that a draw has displaced take the places of those that
it has brought forward. If an item's propensity at each of the k is p, it stays behind with the chance 1 − kp, and each
of the top k comes to its place with the chance p.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol

from butfor.settings import Mode


class ItemSequence(Protocol):
    """The eligible items, in any fixed order."""

    def __len__(self) -> int: ...

    def __getitem__(self, place: int, /) -> int: ...


class Slate(NamedTuple):
    """A list as it is shown: the item indices, and for each position its propensity and whether chance filled it."""

    items: list[int]
    propensities: list[float]
    explored: list[bool]
    from_shortlist: bool = False  # the draw was among the shortlist alone


@dataclass(frozen=True)
class Exploration:
    """How often a list explores, and in which way."""

    epsilon: float
    mode: Mode
    shortlist: int = 100

    def show(
        self, ranked: Sequence[int], eligible: ItemSequence, rng: Random, best: Callable[[int], Iterable[int]]
    ) -> Slate:
        """What to show, given the ranker's top k. `best` gives a longer ranking, and is called only for a shortlist."""
        k, n = len(ranked), len(eligible)
        items, explored = list(ranked), [False] * k
        if not k:
            return Slate([], [], [])
        if rng.random() >= self.epsilon:
            return Slate(items, [self.propensity(ranked[0], 0, ranked, n)] * k, explored)

        shortlist, from_shortlist = [], False
        if self.mode == "shortlist":
            m = self._shortlist_size(k, n)
            shortlist, from_shortlist = list(dict.fromkeys([*ranked, *best(m)]))[:m], rng.randrange(2) == 1
        if self.mode == "slate":
            items, explored = [eligible[place] for place in rng.sample(range(n), k)], [True] * k
        else:
            pool = shortlist if from_shortlist else eligible
            position, drawn = rng.randrange(k), pool[rng.randrange(len(pool))]
            if drawn in items:
                items[items.index(drawn)] = items[position]
            items[position], explored[position] = drawn, True
        propensities = [self.propensity(item, j, ranked, n, shortlist) for j, item in enumerate(items)]
        return Slate(items, propensities, explored, from_shortlist)

    def behind(self, slate: Slate, order: Sequence[int], rng: Random) -> Slate:
        """A slate that was drawn from the start of an order of all the eligible items, and the rest of them."""
        k, n = len(slate.items), len(order)
        ranked, shortlist = order[:k], set(order[: self._shortlist_size(k, n)])
        displaced = [item for item in ranked if item not in slate.items]
        rng.shuffle(displaced)
        items, propensities = list(slate.items), list(slate.propensities)
        for item in order[k:]:
            p, was_drawn = self.propensity(item, 0, ranked, n, shortlist) if k else 0.0, item in slate.items
            items.append(displaced.pop() if was_drawn else item)
            propensities.append(p if was_drawn else 1 - k * p)
        return Slate(items, propensities, slate.explored + [False] * (n - k), slate.from_shortlist)

    def propensity(self, item: int, place: int, ranked: Sequence[int], n: int, shortlist: Container[int] = ()) -> float:
        """The probability that an eligible item stands at `place`, counted from 0."""
        k, stays = len(ranked), ranked[place] == item
        if self.mode == "slate":
            return (1 - self.epsilon) * stays + self.epsilon / n

        def by_slot(pool: int) -> float:
            q = self.epsilon / (k * pool)
            return 1 - q * (pool + k - 2) if stays else 2 * q if item in ranked else q

        if self.mode == "slot":
            return by_slot(n)
        shortlisted = stays or item in shortlist
        return (by_slot(n) + shortlisted * by_slot(self._shortlist_size(k, n))) / 2

    def _shortlist_size(self, k: int, n: int) -> int:
        return min(n, max(self.shortlist, 2 * k))
