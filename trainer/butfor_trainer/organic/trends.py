"""What is known of each item at any moment: how much it is wanted lately, and whether people come back to it."""

from typing import cast

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.times import DAY
from butfor_trainer.data.timeline import Timeline

# The times in which an event's weight falls by a factor of e.
TRENDING_DECAY = 4 * DAY
IN_SEASON_DECAY = 20 * DAY
BORROWED = 500  # events' worth of the slower count in each faster one, so that a quiet week is not taken for a trend
SMOOTHING = 10  # events' worth of the shop's rate of repeats in each item's


class ItemTrends:
    """Counts of a timeline's `counted` events by item, which can be read as of any moment.

    A person counts once for an item in each visit.
    """

    def __init__(self, timeline: Timeline, counted: Bools, *, times: Ints, prices: Floats) -> None:
        """Sort the counted events by time. `times` has one for each event, and `prices` one for each item."""
        item_count = len(prices)
        self._size = item_count + 1  # the last entry is for an item that is newer than the model
        self._ln_prices = _ln_relative_prices(prices)

        positions = np.flatnonzero(counted)
        item = timeline.events.item[positions]
        first_in_visit = _first_occurrences(timeline.visits.numbers()[positions] * item_count + item)
        first_for_person = _first_occurrences(timeline.people.numbers()[positions] * item_count + item)
        order = np.argsort(times[positions], kind="stable")
        self._item = item[order]
        self._time = times[positions][order]
        self._first_in_visit = first_in_visit[order]
        self._is_repeat = (first_in_visit & ~first_for_person)[order]

        self._first_seen = np.full(self._size, np.iinfo(np.int64).max)
        np.minimum.at(self._first_seen, self._item, self._time)
        self._counts = _RunningCounts(self._size)

    def item_facts(self, at: int) -> Floats:
        """Return every item's ITEM_FACTS but the last, from the events up to the instant `at`: [items + 1, facts].

        ITEM_FACTS are figures such as how much an item is trending. The last of them needs the links between items, and
        the extra row is for an item that is newer than the model. This is quickest when it is called in order of time,
        since each call then adds only the events since the last.
        """
        counts = self._count_until(at)
        in_season = _with_borrowed(counts.in_season, counts.popular)
        trending = _with_borrowed(counts.trending, in_season)
        tried = _with_borrowed(counts.tried, counts.popular)
        # How many events the item would have had since its last, at its usual share. Many means that it has sold out.
        missed = (counts.event_count - counts.last_event) * in_season / max(in_season.sum(), 1)
        first_seen = np.minimum(self._first_seen, counts.at)
        facts = [
            _ln_relative(trending),
            _ln_relative(in_season),
            _ln_relative(counts.popular),
            _ln_relative(tried),
            np.log1p(missed),  # unsold
            _root_of_rate(counts.repeated, counts.popular),
            _root_of_rate(counts.returned_to, counts.popular),
            np.exp(first_seen / IN_SEASON_DECAY - counts.at / IN_SEASON_DECAY),  # new
            self._ln_prices,
        ]
        return np.stack(facts, axis=1, dtype=np.float32)

    def _count_until(self, at: int) -> "_RunningCounts":
        """Bring the running counts to an instant, starting again if they are past it."""
        event_count = int(self._time.searchsorted(at, "right"))
        if event_count < self._counts.event_count:
            self._counts = _RunningCounts(self._size)
        new = slice(self._counts.event_count, event_count)
        self._counts.add(
            self._item[new], self._time[new], first_in_visit=self._first_in_visit[new], is_repeat=self._is_repeat[new]
        )
        return self._counts


class _RunningCounts:
    """Counts by item of the first `event_count` events, the last of which happened `at`."""

    def __init__(self, size: int) -> None:
        self.event_count = 0
        self.at = 0
        self.popular = np.zeros(size)  # visits with the item
        self.repeated = np.zeros(size)  # those by a person who had it on an earlier visit
        self.returned_to = np.zeros(size)  # further events on it within a visit
        self.in_season = np.zeros(size)  # visits with the item, fading slowly
        self.trending = np.zeros(size)  # the same, fading quickly
        self.tried = np.zeros(size)  # people's first visits with it, fading slowly
        self.last_event = np.zeros(size)  # the number of its latest event

    def add(self, item: Ints, time: Ints, *, first_in_visit: Bools, is_repeat: Bools) -> None:
        """Count the next events, which are in order of time."""
        at = int(time.max(initial=self.at))

        def add_fading(counts: Floats, mask: Bools, decay_time: int) -> None:
            counts *= np.exp((self.at - at) / decay_time)
            np.add.at(counts, item[mask], np.exp((time[mask] - at) / decay_time))

        np.add.at(self.popular, item[first_in_visit], 1.0)
        np.add.at(self.repeated, item[is_repeat], 1.0)
        np.add.at(self.returned_to, item[~first_in_visit], 1.0)
        add_fading(self.in_season, first_in_visit, IN_SEASON_DECAY)
        add_fading(self.trending, first_in_visit, TRENDING_DECAY)
        add_fading(self.tried, first_in_visit & ~is_repeat, IN_SEASON_DECAY)
        self.last_event[item] = self.event_count + np.arange(len(item))
        self.event_count += len(item)
        self.at = at


def _ln_relative_prices(prices: Floats) -> Floats:
    """Return the log of each price over the median one, with 0 for an item that has none, and last for a new item."""
    has_price = prices > 0
    ln_prices = np.zeros(len(prices) + 1)
    if has_price.any():
        ln_prices[:-1][has_price] = np.log(prices[has_price] / np.median(prices[has_price]))
    return ln_prices


def _first_occurrences(keys: Ints) -> Bools:
    """Return a mask of the first occurrence of each key."""
    _, indices = np.unique(keys, return_index=True)
    is_first = np.zeros(len(keys), bool)
    is_first[indices] = True
    return is_first


def _with_borrowed(counts: Floats, slower_counts: Floats) -> Floats:
    """Add BORROWED events to the counts, shared among the items as the slower counts are."""
    return cast(Floats, counts + BORROWED * slower_counts / max(slower_counts.sum(), 1))


def _ln_relative(counts: Floats) -> Floats:
    """Return the log of each count over a typical one, which neither the shop's size nor a few runaway items move."""
    positive = counts[counts > 0]
    typical = np.minimum(positive, np.quantile(positive, 0.99)).mean() if len(positive) else 1
    return cast(Floats, np.log(counts / typical + 0.02))


def _root_of_rate(hits: Floats, visits: Floats) -> Floats:
    """Return the square root of each item's hits per visit, smoothed towards the shop's rate."""
    overall = np.minimum(hits, 10 * visits).sum() / max(visits.sum(), 1)  # capped, so that no one item sets it
    return cast(Floats, np.sqrt((hits + SMOOTHING * overall) / (visits + SMOOTHING)))
