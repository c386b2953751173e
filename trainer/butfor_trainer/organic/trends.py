"""What is known of each item at any moment: how much it is wanted lately, and whether people come back to it."""

from typing import cast

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.times import DAY
from butfor_trainer.data.timeline import Timeline

TRENDING, IN_SEASON = 4 * DAY, 20 * DAY  # in which an event's weight falls by a factor of e
BORROWED = 500  # events' worth of the slower count in each faster one, so that a quiet week is not taken for a trend
SMOOTHING = 10  # events' worth of the shop's rate of repeats in each item's


class Trends:
    """Counts of some of a timeline's events. A person counts once for an item in each visit."""

    def __init__(self, timeline: Timeline, counted: Bools, times: Ints, values: Floats) -> None:
        """`values` are the catalogue's."""
        places, items = np.flatnonzero(counted), len(values)
        priced = np.append(values > 0, False)
        self._prices = np.zeros(items + 1)
        if priced.any():
            self._prices[priced] = np.log(values[values > 0] / np.median(values[values > 0]))
        item = timeline.events.item[places]
        first_in_visit, first_ever = (
            _firsts(runs.number[places] * items + item) for runs in (timeline.visits, timeline.people)
        )
        order = np.argsort(times[places], kind="stable")
        self._items, self._item, self._time = items, item[order], times[places][order]
        self._distinct, self._repeat = first_in_visit[order], (first_in_visit & ~first_ever)[order]
        self._first_seen = np.full(items + 1, np.iinfo(np.int64).max)
        np.minimum.at(self._first_seen, self._item, self._time)
        self._counts = _Counts(items + 1)

    def item_facts(self, at: int) -> Floats:
        """[items + 1, ITEM_FACTS but the last], from the events up to this instant. It is quickest in order of time."""
        known = int(self._time.searchsorted(at, "right"))
        if known < self._counts.events:
            self._counts = _Counts(self._items + 1)
        so_far, new = self._counts, slice(self._counts.events, known)
        so_far.add(self._item[new], self._time[new], self._distinct[new], self._repeat[new])

        counts = [ever := so_far.ever]
        for recent in so_far.in_season, so_far.trending:
            counts.insert(0, recent + BORROWED * counts[0] / max(counts[0].sum(), 1))
        counts.append(so_far.tried + BORROWED * ever / max(ever.sum(), 1))
        # How many events the item would have had since its last, at its usual share. Many means that it has sold out.
        unsold = np.log1p((known - so_far.last) * counts[1] / max(counts[1].sum(), 1))
        rates = [_rate(hits, ever) for hits in (so_far.repeated, so_far.returned_to)]
        new_since = np.exp(np.minimum(self._first_seen, so_far.at) / IN_SEASON - so_far.at / IN_SEASON)
        return np.stack([*map(_relative, counts), unsold, *rates, new_since, self._prices], axis=1, dtype=np.float32)


class _Counts:
    """By item, of the first so many `events`, the last of which was `at`."""

    def __init__(self, size: int) -> None:
        self.events = self.at = 0
        self.ever, self.repeated, self.returned_to = np.zeros((3, size))
        self.in_season, self.trending, self.tried = np.zeros((3, size))  # these fade
        self.last = np.zeros(size)  # the number of its last event

    def add(self, item: Ints, time: Ints, distinct: Bools, repeat: Bools) -> None:
        """The next events."""
        at = int(time.max(initial=self.at))
        for counts, marks in (self.ever, distinct), (self.repeated, repeat), (self.returned_to, ~distinct):
            np.add.at(counts, item[marks], 1.0)
        fading = (self.in_season, distinct, IN_SEASON), (self.trending, distinct, TRENDING)
        for counts, marks, period in *fading, (self.tried, distinct & ~repeat, IN_SEASON):
            counts *= np.exp((self.at - at) / period)
            np.add.at(counts, item[marks], np.exp((time[marks] - at) / period))
        self.last[item] = self.events + np.arange(len(item))
        self.events, self.at = self.events + len(item), at


def _firsts(keys: Ints) -> Bools:
    firsts = np.zeros(len(keys), bool)
    firsts[np.unique(keys, return_index=True)[1]] = True
    return firsts


def _relative(counts: Floats) -> Floats:
    """On a scale that neither the size of the shop nor a few runaway items can move."""
    some = counts[counts > 0]
    typical = np.minimum(some, np.quantile(some, 0.99)).mean() if len(some) else 1
    return cast(Floats, np.log(counts / typical + 0.02))


def _rate(hits: Floats, tries: Floats) -> Floats:
    overall = np.minimum(hits, 10 * tries).sum() / max(tries.sum(), 1)
    return cast(Floats, np.sqrt((hits + SMOOTHING * overall) / (tries + SMOOTHING)))
