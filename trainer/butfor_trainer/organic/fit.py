"""The organic model, from start to end.

People fall into folds. A fold's histories are looked at through tables that were built without its people, as a
newcomer's will be. That is where the network learns, and where the heads' rows get their signals. The tables that
serve are then built from everyone.
"""

from collections.abc import Callable, Iterator

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.log.event import is_of
from butfor.organic.organic import GOAL, KINDS, Organic, OrganicFacts, Tables
from butfor.organic.outlook import Shelf
from butfor.organic.signals import HISTORY_SIGNALS
from butfor.organic.sparse import Sparse
from butfor.times import DAY, NEVER
from butfor_trainer.data.dataset import Events, Impressions
from butfor_trainer.data.past import Past
from butfor_trainer.data.timeline import Timeline
from butfor_trainer.organic.cuts import draw_cuts
from butfor_trainer.organic.examples import Examples, examples_at
from butfor_trainer.organic.listwise import fit_network
from butfor_trainer.organic.neighbours import alike_table, neighbour_table
from butfor_trainer.organic.trends import Trends

FOLDS = 4
MOST_CUTS = 60_000
CUTS_AT_ONCE = 256
MOMENTS = (
    60  # at which the trends are worked out; a cut sees the last one before it, as serving sees the last training's
)
MEMORY = 365 * DAY  # in which an event's weight in the tables falls by a factor of e
LONG_PAUSE = 30 * DAY


class OrganicFit:
    """Fits the `model`, and gives the signals that the heads weigh."""

    def __init__(self, events: Events, past: Past, seed: int, progress: Callable[[str], None]) -> None:
        self._past, self._timeline, self._rng = past, Timeline(events, seed), np.random.default_rng(seed)
        self._facts, self._items = _facts(events, past), len(past.catalogue.ids)
        events = self._timeline.events
        self._times = self._facts.unpaused(events.timestamp)
        self._moments = np.unique(
            np.quantile(self._times[~events.prompted], np.linspace(0.05, 1, MOMENTS), method="lower")
        )
        self._fold_of_user = self._rng.integers(FOLDS, size=len(past.users) + 1)
        self._alike = alike_table(past.content, self._items)
        self._built: dict[int | None, tuple[Sparse, Trends]] = {}

        progress("learning what people do next")
        network = fit_network(Examples.joined(list(self._examples())), seed)
        neighbours, trends = self._without(None)
        self.model = Organic(self._facts, Tables(neighbours, trends.item_facts(self._moments[-1])), network)

    def signals(self, rows: Impressions) -> dict[str, Floats]:
        """HISTORY_SIGNALS for each row as of its time, by tables that know nothing of its user."""
        signals = {name: np.zeros(len(rows)) for name in HISTORY_SIGNALS}
        times = np.where(rows.timestamp == NEVER, self._past.until, rows.timestamp)
        for fold in range(FOLDS):
            theirs = np.flatnonzero(self._fold_of_user[rows.user] == fold)
            for shelf, places in self._shelves(fold, times[theirs]):
                for name, values in self._past.signals(rows[theirs[places]], shelf, self.model.network).items():
                    signals[name][theirs[places]] = values
        return signals

    def _examples(self) -> Iterator[Examples]:
        """From as many folds as it takes to have enough."""
        timeline, kinds, left = self._timeline, self._facts.kinds_of(self._past.event_types), MOST_CUTS
        for fold in range(FOLDS):
            cuts = draw_cuts(timeline, self._fold_of_user[timeline.events.user] == fold, left, self._rng)
            for shelf, places in self._shelves(fold, cuts.asked_at):
                for first in range(0, len(places), CUTS_AT_ONCE):
                    yield examples_at(cuts[places[first : first + CUTS_AT_ONCE]], timeline, kinds, shelf, self._rng)
            if (left := left - len(cuts)) < MOST_CUTS / 4:
                return

    def _shelves(self, fold: int, times: Ints) -> Iterator[tuple[Shelf, Ints]]:
        """The tables without a fold as of each moment, with the places of the times that it is the last before."""
        moments = np.maximum(self._moments.searchsorted(self._facts.unpaused(times)) - 1, 0)
        for moment in np.unique(moments):
            neighbours, trends = self._without(fold)
            tables = Tables(neighbours, trends.item_facts(self._moments[moment]))
            yield Shelf.in_training(self._facts, tables, self._past.content), np.flatnonzero(moments == moment)

    def _without(self, fold: int | None) -> tuple[Sparse, Trends]:
        if fold not in self._built:
            events = self._timeline.events
            counted = ~events.prompted & (self._fold_of_user[events.user] != fold)
            weights = np.exp(np.minimum(self._times - self._moments[-1], 0) / MEMORY) + 0.01
            table = neighbour_table(self._timeline, counted, weights, self._alike)
            self._built[fold] = table, Trends(self._timeline, counted, self._times, self._items)
        return self._built[fold]


def _facts(events: Events, past: Past) -> OrganicFacts:
    counts = np.bincount(events.type, minlength=len(past.event_types))
    commonest = (past.event_types[n] for n in np.argsort(-counts, kind="stable"))
    others = (name for name in commonest if not is_of(name, past.goal_types))
    kinds = {name.lower(): GOAL for name in past.goal_types} | dict(zip(others, range(1, KINDS - 1), strict=False))

    times = np.append(np.sort(events.timestamp), past.until)
    longest = np.diff(times).argmax()
    if (pause := int(times[longest + 1] - times[longest])) < LONG_PAUSE:
        return OrganicFacts(kinds=kinds)
    return OrganicFacts(kinds=kinds, paused_at=int(times[longest]), paused_for=pause - DAY)
