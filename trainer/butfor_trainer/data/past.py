"""What was known of people at any moment, for asking a model as the service would have."""

from collections.abc import Collection, Iterator
from functools import cached_property

import numpy as np

from butfor.arrays import Floats, lists_of
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.log.event import HistoryEvent, is_of
from butfor.organic.content import ContentVectors
from butfor.organic.features import FeatureBuilder, NeighbourTables
from butfor.organic.organic import ScoringNetwork
from butfor.organic.signals import HISTORY_SIGNALS, history_signals
from butfor.times import NEVER
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.timeline import Cuts, Timeline


class PastEvents:
    """All ranks' events, held-out ones too: a history has only what came before it, and so gives no label away."""

    def __init__(self, dataset: Dataset, goal_types: Collection[str], until: int) -> None:
        self.goal_types, self.until = goal_types, until
        goals = (n for n, name in enumerate(dataset.event_types) if is_of(name, goal_types))
        self.lasting_types = {*dataset.rewarding, *goals}
        self.timeline = Timeline(dataset.events.all_gathered(), self.lasting_types)
        self.users, self.event_types = dataset.users, dataset.event_types
        self._items, self._listed = dataset.items, dataset.catalogue

    @cached_property
    def catalogue(self) -> Catalogue:
        """With every item of the dataset, under its number there."""
        unlisted = range(len(self._listed.ids), len(self._items))
        return self._listed.changed([(self._items[n], {"available": False}) for n in unlisted])

    @cached_property
    def content(self) -> ContentVectors:
        """Of that catalogue."""
        return ContentVectors(self.catalogue)

    def signals(self, rows: Impressions, shelf: NeighbourTables, network: ScoringNetwork) -> dict[str, Floats]:
        """HISTORY_SIGNALS for each row, as of its time. One that has none gets all its user's events on other items."""
        undated, kinds = rows.timestamp == NEVER, shelf.facts.kinds_of(self.event_types)
        asked_at = np.where(undated, self.until, rows.timestamp)
        moments = np.column_stack([rows.user, asked_at, np.where(undated, rows.item, UNKNOWN), rows.linked])
        moments, whose = np.unique(moments, axis=0, return_inverse=True)
        signals = {name: np.zeros(len(rows)) for name in HISTORY_SIGNALS}
        for some, places in lists_of(whose):
            users, times, left_out, linked = moments[some].T
            cuts = self.timeline.before(users, times, linked)
            outlook = FeatureBuilder(shelf, self.timeline.histories(cuts, kinds, left_out))
            for name, values in history_signals(outlook.features(rows.item[places]), network).items():
                signals[name][places] = values
        return signals

    def histories(self, cuts: Cuts) -> Iterator[list[HistoryEvent]]:
        """At each cut, as a query takes it."""
        for n in range(len(cuts)):
            events = self.timeline.events[self.timeline.places(cuts[n : n + 1])[0]]
            columns = (
                each.tolist() for each in (events.timestamp, events.type, events.item, events.order, events.logged_at)
            )
            yield [
                HistoryEvent(
                    at, self.event_types[type_], self._items[item], str(order) if order else None, received_at=logged_at
                )
                for at, type_, item, order, logged_at in zip(*columns, strict=True)
            ]
