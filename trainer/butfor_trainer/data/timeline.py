"""Everyone's events in order, so that any history at any moment is a range of them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from butfor.arrays import Bools, Ints
from butfor.log.history import HISTORY_LENGTH, LASTING
from butfor.organic.histories import HistoryArrays, step_and_visit_starts
from butfor.organic.sparse import ranges, starts_of
from butfor.times import SECOND
from butfor_trainer.data.dataset import Events


@dataclass(frozen=True, eq=False)
class Cuts:
    """Cut points in a timeline. The events from `first` up to `cut` are known, and those up to `end` come next."""

    first: Ints
    cut: Ints
    end: Ints
    asked_at: Ints
    linked: Ints  # of the id that asks, as `Events` has it

    def __len__(self) -> int:
        return len(self.cut)

    def __getitem__(self, which: Bools | Ints | slice) -> Self:
        return type(self)(self.first[which], self.cut[which], self.end[which], self.asked_at[which], self.linked[which])

    @classmethod
    def joined(cls, *parts: "Cuts") -> Self:
        """All of them."""
        return cls(*(np.concatenate([getattr(each, name) for each in parts]) for name in vars(parts[0])))


class Runs:
    """A division of the events into runs, such as visits. Each array has a value for each event."""

    def __init__(self, starts: Bools) -> None:
        self.starts = starts

    @property
    def number(self) -> Ints:
        """Of its run. These three are worked out when asked for, as they are quick to make and large to keep."""
        return starts_of(self.starts)[1:] - 1

    @property
    def first(self) -> Ints:
        """Where its run starts."""
        bounds = self._bounds()
        return bounds[:-1].repeat(np.diff(bounds))

    @property
    def end(self) -> Ints:
        """Where the next starts."""
        bounds = self._bounds()
        return bounds[1:].repeat(np.diff(bounds))

    def _bounds(self) -> Ints:
        return np.append(np.flatnonzero(self.starts), len(self.starts))


class Timeline:
    """Events by person, then by time. A step's are shuffled, so that its start is a random part of a basket."""

    def __init__(self, events: Events, lasting_types: Collection[int] = (), seed: int = 0) -> None:
        events = events[np.lexsort((events.item, events.order, events.timestamp, events.user))]
        firsts = np.diff(events.user, prepend=-1) != 0
        self.people = Runs(firsts)
        self.steps, self.visits = map(Runs, step_and_visit_starts(firsts, events.timestamp, events.order))
        shuffled = events[np.lexsort((np.random.default_rng(seed).random(len(events)), self.steps.number))]
        self.events = replace(shuffled, timestamp=events.timestamp, order=events.order)
        self._lasting = np.flatnonzero(np.isin(self.events.type, list(lasting_types)))
        self._has_links = bool(events.linked.any())

    def __len__(self) -> int:
        return len(self.events)

    def before(self, users: Ints, times: Ints, linked: Ints | None = None) -> Cuts:
        """For each of these users, the cut that has all their events before this time, and none to come. They ask by
        their own id, unless `linked` tells which."""
        first, high = (self.events.user.searchsorted(users, side) for side in ("left", "right"))
        low = first
        while (open_ := low < high).any():  # a binary search in every user's events at once
            middle = (low + high) // 2
            earlier = self.events.timestamp.take(middle, mode="clip") < times
            low, high = np.where(open_ & earlier, middle + 1, low), np.where(earlier, high, middle)
        return Cuts(first, low, low, times, np.zeros(len(users), np.uint32) if linked is None else linked)

    def places(self, cuts: Cuts) -> tuple[Ints, Ints]:
        """The events of the history at each cut, end to end: where each is, and whose. Those under another id
        of the person count only once both ids were linked."""
        first, lasting = np.maximum(cuts.first, cuts.cut - HISTORY_LENGTH), self._lasting
        high = lasting.searchsorted(first)
        low = np.maximum(lasting.searchsorted(cuts.first), high - LASTING)
        places = np.append(lasting[ranges(low, high)], ranges(first, cuts.cut))
        whose = np.tile(np.arange(len(cuts)), 2).repeat(np.append(high - low, cuts.cut - first))
        order = np.argsort(whose, kind="stable")
        if self._has_links or cuts.linked.any():
            theirs, asker = self.events.linked[places], cuts.linked[whose]
            known = (theirs == asker) | (np.maximum(theirs, asker) <= cuts.asked_at[whose] // SECOND)
            order = order[known[order]]
        return places[order], whose[order]

    def histories(self, cuts: Cuts, kinds: Ints, without: Ints | None = None) -> HistoryArrays:
        """What the service would have at each cut. `kinds` numbers the dataset's event types.

        Histories for impressions must not give their rewards away. They take `without`, an item to leave out of each,
        and also lack what was not yet known.
        """
        places, whose = self.places(cuts)
        if without is not None:
            kept = (self.events.item[places] != without[whose]) & (self.events.known_at[places] < cuts.asked_at[whose])
            places, whose = places[kept], whose[kept]
        events, starts = self.events[places], starts_of(np.bincount(whose, minlength=len(cuts)))
        return HistoryArrays(starts, events.item, kinds[events.type], events.timestamp, events.order, cuts.asked_at)
