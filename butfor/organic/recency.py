"""How much each event of a history counts, by several measures of how recent it is."""

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.organic.histories import VISIT_GAP, HistoryArrays, step_and_visit_starts
from butfor.organic.organic import KINDS, OrganicFacts
from butfor.organic.sparse import SparseRows, starts_of
from butfor.times import DAY, HOUR

SPREAD_FROM = 150  # of a history's latest events, whose neighbours are looked up
DECAYS = "last_step", "last_visit", "long_run"
_SHARED = np.array([1, 0.5, 0], np.float32)  # by each decay, an event weighs its step's size to the minus this
DAYS = np.array([7, 30, 120], np.float32)  # in which a person's own item is forgotten by a factor of e
OWN = (
    *DECAYS,
    "this_step",
    "visits",
    "recent_visits",
    *(f"{n:.0f}_days" for n in DAYS),
    *(f"kind_{n}" for n in range(KINDS)),
)
PERSON = "events", "visits", "in_a_visit", "days_away", "last_step_size", "last_visit_steps"


class RecencyWeights:
    """Weights for a batch of histories. Time is counted in whole hours, so a score stays the same between requests."""

    def __init__(self, histories: HistoryArrays, facts: OrganicFacts) -> None:
        starts, sizes = histories.starts, np.diff(histories.starts)
        self._histories, self._whose = histories, np.repeat(np.arange(len(sizes)), sizes)
        times, places = facts.unpaused(histories.times), np.arange(starts[-1])
        self._lasts = lasts = starts[1:][self._whose] - 1
        new_step, self._new_visit = step_and_visit_starts(places == starts[self._whose], times, histories.orders)
        steps, visits = new_step.cumsum(), self._new_visit.cumsum()
        self._new_step, self._events_ago = new_step, lasts - places
        self._steps_ago = (steps[lasts] - steps).astype(np.float32)
        self._visits_ago = (visits[lasts] - visits).astype(np.float32)
        self._ages = np.maximum(facts.unpaused(histories.asked_at)[self._whose] - times, 0)
        self._days = (self._ages // HOUR * (HOUR / DAY)).astype(np.float32)
        self._step_sizes = np.bincount(steps)[steps].astype(np.float32)
        in_last_visit = self._visits_ago == 0
        self._decays = np.column_stack(
            [0.3**self._steps_ago, 0.8**self._steps_ago * in_last_visit, 0.97**self._steps_ago]
        )

    def latest(self) -> SparseRows:
        """The latest events' items, with a channel for each of DECAYS. A history's weights add up to 1, and a large
        order does not drown the step after it."""
        kept = self._events_ago < SPREAD_FROM
        sizes = np.minimum(np.diff(self._histories.starts), SPREAD_FROM)
        starts, weights = starts_of(sizes), self._decays[kept] / self._step_sizes[kept, None] ** _SHARED
        weighted = SparseRows(starts, self._histories.items[kept], weights)
        return SparseRows(starts, weighted.columns, weights / weighted.totals().repeat(sizes, axis=0))

    def whole(self) -> SparseRows:
        """Every event's item, with a channel for each of OWN."""
        visits = self._visits_ago[self._histories.starts[self._whose]] + 1
        channels = [
            self._decays,
            self._steps_ago == 0,
            1 / visits,
            0.7**self._visits_ago,
            np.exp(-self._days[:, None] / DAYS),
            self._histories.kinds[:, None] == np.arange(KINDS),
        ]
        return SparseRows(self._histories.starts, self._histories.items, np.column_stack(channels).astype(np.float32))

    def person(self) -> Floats:
        """[histories, PERSON]"""
        last = self._events_ago == 0
        counted: list[Ints] = [
            np.ones(len(last)),
            self._new_visit,
            last & (self._ages <= VISIT_GAP),
            last * self._days,
            self._steps_ago == 0,
            self._new_step & (self._visits_ago == 0),
        ]
        sums = [np.bincount(self._whose, each, len(self._histories)) for each in counted]
        return np.log1p(np.column_stack(sums), dtype=np.float32)
