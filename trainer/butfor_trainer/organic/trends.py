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

    def item_facts(self, at: int) -> Floats:
        """[items + 1, ITEM_FACTS but the last], from the events up to this instant."""
        known = slice(self._time.searchsorted(at, "right"))
        item, distinct = self._item[known], self._distinct[known]
        at = self._time[known].max(initial=0)

        def count(weights: Floats) -> Floats:
            return np.bincount(item, weights, self._items + 1)

        counts = [ever := count(distinct)]
        for period in IN_SEASON, TRENDING:
            recent = count(distinct * np.exp((self._time[known] - at) / period))
            counts.insert(0, recent + BORROWED * counts[0] / max(counts[0].sum(), 1))
        tried = count((distinct & ~self._repeat[known]) * np.exp((self._time[known] - at) / IN_SEASON))
        counts.append(tried + BORROWED * ever / max(ever.sum(), 1))
        # How many events the item would have had since its last, at its usual share. Many means that it has sold out.
        last = np.zeros(self._items + 1)
        last[item] = np.arange(len(item))
        unsold = np.log1p((len(item) - last) * counts[1] / max(counts[1].sum(), 1))
        rates = [_rate(count(marks), ever) for marks in (self._repeat[known], ~distinct)]
        new = np.exp(np.minimum(self._first_seen, at) / IN_SEASON - at / IN_SEASON)
        return np.column_stack([*map(_relative, counts), unsold, *rates, new, self._prices]).astype(np.float32)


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
