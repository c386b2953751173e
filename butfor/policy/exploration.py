"""The last step: random exposure, and the exact probability of whatever ends up shown.

N items are eligible, the list has k ≤ N places, a share ε of lists explore, and q = ε / (kN).

    the item at position j is    slot                slate
    the one ranked j             1 − q(N + k − 2)    1 − ε + ε/N
    another of the top k         2q                  ε/N
    any other                    q                   ε/N

In `slot`, the item ranked j leaves its place when position j is drawn with another item (N − 1
ways), or it is itself drawn for another position (k − 1 ways). Another of the top k arrives at j by
being drawn for it, or by the swap when the item ranked j is drawn for its place.
"""

from collections.abc import Sequence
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


@dataclass(frozen=True)
class Exploration:
    """How often a list explores, and in which way."""

    epsilon: float
    mode: Mode

    def show(self, ranked: Sequence[int], eligible: ItemSequence, rng: Random) -> Slate:
        """What to show, given the ranker's top k."""
        k, n = len(ranked), len(eligible)
        items, explored = list(ranked), [False] * k
        if not k:
            return Slate([], [], [])
        if rng.random() >= self.epsilon:
            return Slate(items, [self._chances(k, n)[0]] * k, explored)
        if self.mode == "slate":
            items, explored = [eligible[place] for place in rng.sample(range(n), k)], [True] * k
        else:
            position, drawn = rng.randrange(k), eligible[rng.randrange(n)]
            if drawn in items:
                items[items.index(drawn)] = items[position]
            items[position], explored[position] = drawn, True
        propensities = [self.propensity(item, j, ranked, n) for j, item in enumerate(items)]
        return Slate(items, propensities, explored)

    def propensity(self, item: int, place: int, ranked: Sequence[int], n: int) -> float:
        """The probability that an eligible item stands at `place`, counted from 0."""
        stays, moves, enters = self._chances(len(ranked), n)
        return stays if ranked[place] == item else moves if item in ranked else enters

    def _chances(self, k: int, n: int) -> tuple[float, float, float]:
        if self.mode == "slate":
            return 1 - self.epsilon + self.epsilon / n, self.epsilon / n, self.epsilon / n
        q = self.epsilon / (k * n)
        return 1 - q * (n + k - 2), 2 * q, q
