"""The policy's last step, which shows random items now and then, and gives the exact chance of whatever is shown.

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

A further share τ of lists may be *trials*: one of a few other whole lists, each as likely as the next. That takes τ
from the propensity of the item ranked j at position j, and gives each trial's share to the item that it has there.

A reranked list goes on behind its k positions. There, the items that a draw has displaced take the places of those that
it has brought forward. If an item's propensity at each of the k is p, it stays behind with the chance 1 − kp, and each
of the top k comes to its place with the chance p.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, Protocol, Self

from butfor.settings import Mode, Settings


class ItemSequence(Protocol):
    """The indices of the items that a draw may bring into a list, in any fixed order."""

    def __len__(self) -> int: ...

    def __getitem__(self, place: int, /) -> int: ...


class Slate(NamedTuple):
    """A list as it is shown: for each place its item's index, that item's propensity, and whether chance filled it."""

    items: list[int]
    propensities: list[float]
    explored: list[bool]
    from_shortlist: bool = False  # whether the draw was among the shortlist alone
    is_trial: bool = False


@dataclass(frozen=True)
class Exploration:
    """How often lists explore, and in which way."""

    epsilon: float  # the share of lists that explore
    mode: Mode
    shortlist: int = 100  # in mode `shortlist`: M, unless the eligible items are fewer or the list is over half of it
    trials: float = 0.0  # the share of lists that are trials, where a request has any; at most 1 − epsilon

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the exploration that the settings ask for."""
        return cls(settings.epsilon, settings.explore, settings.shortlist, trials=settings.trial_share)

    @property
    def turned_off(self) -> Self:
        """The same way of exploring, for lists that never do, and are never trials."""
        return replace(self, epsilon=0.0, trials=0.0)

    def chances(self, trial_count: int) -> list[float]:
        """Return the chance that the ranked list is shown with no draw, and then that of each of one or more trials."""
        return [max(1 - self.epsilon - self.trials, 0.0), *[self.trials / trial_count] * trial_count]

    def draw(
        self,
        ranked: Sequence[int],
        eligible: ItemSequence,
        rng: Random,
        rank_further: Callable[[int], Iterable[int]],
        trials: Sequence[Sequence[int]] = (),
    ) -> Slate:
        """Decide at random whether a ranked list explores, gives way to a trial or stays, and return what to show.

        `ranked` are the indices of the best k of the `eligible` items, and each of `trials` is another list of k.
        `rank_further(count)` gives a longer ranking, and is called only when a shortlist is needed.
        """
        k = len(ranked)
        n = len(eligible)
        if not k:
            return Slate([], [], [])

        def find_shortlist() -> list[int]:
            size = self._shortlist_size(k, n)
            return list(dict.fromkeys([*ranked, *rank_further(size)]))[:size] if self.mode == "shortlist" else []

        draw = rng.random()
        if draw < self.epsilon:
            slate = self._explored(ranked, eligible, rng, shortlist=find_shortlist())
        elif trials and draw < self.epsilon + self.trials:
            items = list(trials[rng.randrange(len(trials))])
            propensities = self._propensities(items, ranked, n=n, shortlist=find_shortlist())
            slate = Slate(items, propensities, [True] * k, is_trial=True)
        else:
            slate = Slate(list(ranked), [self.propensity(ranked[0], 0, ranked, n=n)] * k, [False] * k)

        for trial in trials:
            share = self.trials / len(trials)
            for place, item in enumerate(slate.items):
                slate.propensities[place] += share * ((trial[place] == item) - (ranked[place] == item))
        return slate

    def _explored(self, ranked: Sequence[int], eligible: ItemSequence, rng: Random, shortlist: list[int]) -> Slate:
        """Put random items into a ranked list, in the way of this mode."""
        k = len(ranked)
        n = len(eligible)
        items = list(ranked)
        explored = [False] * k
        from_shortlist = self.mode == "shortlist" and rng.randrange(2) == 1
        if self.mode == "slate":
            items = [eligible[place] for place in rng.sample(range(n), k)]
            explored = [True] * k
        else:
            pool = shortlist if from_shortlist else eligible
            slot = rng.randrange(k)
            drawn = pool[rng.randrange(len(pool))]
            if drawn in items:
                items[items.index(drawn)] = items[slot]
            items[slot] = drawn
            explored[slot] = True

        propensities = self._propensities(items, ranked, n=n, shortlist=shortlist)
        return Slate(items, propensities, explored, from_shortlist=from_shortlist)

    def _propensities(self, items: list[int], ranked: Sequence[int], *, n: int, shortlist: list[int]) -> list[float]:
        return [self.propensity(item, place, ranked, n=n, shortlist=shortlist) for place, item in enumerate(items)]

    def append_rest(self, slate: Slate, order: Sequence[int], rng: Random) -> Slate:
        """Return a reranked list whole: the slate of its first k places, and then all its other items.

        `order` ranks all the eligible items, and the slate was drawn from its first k. An item that the draw displaced
        takes the place of one that it brought forward.
        """
        k = len(slate.items)
        n = len(order)
        ranked = order[:k]
        shortlist = set(order[: self._shortlist_size(k, n)])
        displaced = [item for item in ranked if item not in slate.items]
        rng.shuffle(displaced)

        items = list(slate.items)
        propensities = list(slate.propensities)
        for item in order[k:]:
            p = self.propensity(item, 0, ranked, n=n, shortlist=shortlist) if k else 0.0
            if item in slate.items:
                items.append(displaced.pop())
                propensities.append(p)
            else:
                items.append(item)
                propensities.append(1 - k * p)
        return Slate(items, propensities, slate.explored + [False] * (n - k), from_shortlist=slate.from_shortlist)

    def propensity(self, item: int, place: int, ranked: Sequence[int], n: int, shortlist: Container[int] = ()) -> float:
        """Return the probability that an eligible item ends up at `place`, counted from 0, if there are no trials.

        `ranked` is the list before the draw, `n` is the number of eligible items, and `shortlist` holds the items of
        the shortlist in mode `shortlist`. The module's docstring derives the formulas.
        """
        k = len(ranked)
        stays = ranked[place] == item
        if self.mode == "slate":
            return (1 - self.epsilon) * stays + self.epsilon / n

        def by_slot_draw(pool_size: int) -> float:
            q = self.epsilon / (k * pool_size)
            if stays:
                return 1 - q * (pool_size + k - 2)
            return 2 * q if item in ranked else q

        if self.mode == "slot":
            return by_slot_draw(n)
        is_shortlisted = stays or item in shortlist
        return (by_slot_draw(n) + is_shortlisted * by_slot_draw(self._shortlist_size(k, n))) / 2

    def _shortlist_size(self, k: int, n: int) -> int:
        return min(n, max(self.shortlist, 2 * k))
