"""The organic model's tables, from any part of a log's events."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.ids import UNKNOWN
from butfor.organic.features import NeighbourTables
from butfor.organic.organic import TABLES, ItemTables, OrganicFacts
from butfor.organic.sparse import SparseRows
from butfor.times import DAY
from butfor_trainer.data.dataset import Events
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.timeline import Timeline
from butfor_trainer.organic.neighbours import alike_table, allowances, neighbour_table
from butfor_trainer.organic.trends import Trends

# The trends are worked out at so many moments. A cut sees the last before it, as serving sees the last training's.
MOMENTS = 60
MEMORY = 90 * DAY  # in which an event's weight in the tables falls by a factor of e
OLDEST_WEIGHT = 0.05


class Links(NamedTuple):
    """What some events say of which items go together."""

    neighbours: SparseRows
    goes_with_any: Floats  # the last of ITEM_FACTS

    def beside(self, trends: Trends, at: int) -> ItemTables:
        """With the other facts as of an instant."""
        return ItemTables(self.neighbours, np.column_stack([trends.item_facts(at), self.goes_with_any]))


class TableMaker:
    """`counted` marks some of its `timeline`'s events. Prompted ones never count."""

    def __init__(self, events: Events, facts: OrganicFacts, past: PastEvents, seed: int) -> None:
        self._facts, self._past = facts, past
        self.timeline = Timeline(events.of_unprompted_people(), past.lasting_types, seed)
        self.times, self.unprompted = facts.unpaused(self.timeline.events.timestamp), ~self.timeline.events.prompted
        shares = np.linspace(0.05, 1, MOMENTS)
        self._moments = np.unique(np.quantile(self.times[self.unprompted], shares, method="lower"))
        self._kept = allowances(self.timeline.events.item[self.unprompted], len(past.catalogue.ids))
        self._alike = alike_table(past.content, self._kept)

    def for_serving(self) -> ItemTables:
        """From all the events, as of the last."""
        return self.links(self.unprompted).beside(self.trends(self.unprompted), self._moments[-1])

    def links(self, counted: Bools, at: int | None = None) -> Links:
        """With each event weighed by its age at an instant, which is the log's end by default."""
        ages = np.maximum((self._moments[-1] if at is None else at) - self.times, 0)
        weights, counted = np.exp(-ages / MEMORY) + OLDEST_WEIGHT, counted & self.unprompted
        neighbours, items = neighbour_table(self.timeline, counted, weights, self._alike, self._kept), len(self._kept)
        demand = np.bincount(self.timeline.events.item, weights * counted, items)
        average = SparseRows.of(np.zeros(items, int), np.arange(items), demand / (demand.sum() or 1), 1)
        [spread] = average.times(neighbours, items).at(np.append(np.arange(items), UNKNOWN)[None], items)
        return Links(neighbours, np.sqrt(spread[:, TABLES.index("visit")]))

    def trends(self, counted: Bools) -> Trends:
        """For any moment."""
        values = self._past.catalogue.values.astype(np.float32)
        return Trends(self.timeline, counted & self.unprompted, self.times, values)

    def shelves(self, links: Links, trends: Trends, times: Ints) -> Iterator[tuple[NeighbourTables, Ints]]:
        """The tables as of each moment, with the places of the times that it is the last before."""
        moments = np.maximum(self._moments.searchsorted(self._facts.unpaused(times)) - 1, 0)
        for moment in np.unique(moments):
            tables = links.beside(trends, self._moments[moment])
            yield (
                NeighbourTables.in_training(self._facts, tables, self._past.content),
                np.flatnonzero(moments == moment),
            )
