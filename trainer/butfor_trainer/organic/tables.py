"""The organic model's tables, from any part of a log's events."""

from collections.abc import Iterator

import numpy as np

from butfor.arrays import Bools, Ints
from butfor.organic.organic import OrganicFacts, Tables
from butfor.organic.outlook import Shelf
from butfor.organic.sparse import Sparse
from butfor.times import DAY
from butfor_trainer.data.dataset import Events
from butfor_trainer.data.past import Past
from butfor_trainer.data.timeline import Timeline
from butfor_trainer.organic.neighbours import alike_table, neighbour_table
from butfor_trainer.organic.trends import Trends

# The trends are worked out at so many moments. A cut sees the last before it, as serving sees the last training's.
MOMENTS = 60
MEMORY = 90 * DAY  # in which an event's weight in the tables falls by a factor of e
OLDEST_WEIGHT = 0.05


class TableMaker:
    """`counted` marks some of its `timeline`'s events. Prompted ones never count."""

    def __init__(self, events: Events, facts: OrganicFacts, past: Past, seed: int) -> None:
        self._facts, self._past = facts, past
        self.timeline = Timeline(events.of_unprompted_people(), past.lasting_types, seed)
        self.times, self.unprompted = facts.unpaused(self.timeline.events.timestamp), ~self.timeline.events.prompted
        shares = np.linspace(0.05, 1, MOMENTS)
        self._moments = np.unique(np.quantile(self.times[self.unprompted], shares, method="lower"))
        self._alike = alike_table(past.content, len(past.catalogue.ids))

    def for_serving(self) -> Tables:
        """From all the events, as of the last."""
        return Tables(self.neighbours(self.unprompted), self.trends(self.unprompted).item_facts(self._moments[-1]))

    def neighbours(self, counted: Bools, at: int | None = None) -> Sparse:
        """With each event weighed by its age at an instant, which is the log's end by default."""
        ages = np.maximum((self._moments[-1] if at is None else at) - self.times, 0)
        weights = np.exp(-ages / MEMORY) + OLDEST_WEIGHT
        return neighbour_table(self.timeline, counted & self.unprompted, weights, self._alike)

    def trends(self, counted: Bools) -> Trends:
        """For any moment."""
        return Trends(self.timeline, counted & self.unprompted, self.times, self._past.catalogue.values)

    def shelves(self, neighbours: Sparse, trends: Trends, times: Ints) -> Iterator[tuple[Shelf, Ints]]:
        """The tables as of each moment, with the places of the times that it is the last before."""
        moments = np.maximum(self._moments.searchsorted(self._facts.unpaused(times)) - 1, 0)
        for moment in np.unique(moments):
            tables = Tables(neighbours, trends.item_facts(self._moments[moment]))
            yield Shelf.in_training(self._facts, tables, self._past.content), np.flatnonzero(moments == moment)
