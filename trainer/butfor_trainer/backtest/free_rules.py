"""The lists that a shop can make with no model: what sells now, what this person had, and what goes with that."""

from collections.abc import Sequence

import numpy as np

from butfor.arrays import Bools, Floats, padded
from butfor.ids import UNKNOWN, Ids
from butfor.organic.histories import as_arrays
from butfor.organic.organic import OrganicFacts
from butfor.organic.recency import DECAYS, OWN, RecencyWeights
from butfor.organic.sparse import SparseRows
from butfor.policy.query import Query
from butfor.reports.backtest import Contender
from butfor.times import DAY
from butfor_trainer.data.timeline import Timeline
from butfor_trainer.evaluation.questions import Lists
from butfor_trainer.organic.neighbours import MOST_KEPT, cosine_table, merged

TRENDING = 14 * DAY  # in which an event's weight falls by a factor of e
AT_ONCE = 256
_OFTEN_AND_LATELY = np.isin(OWN, ["visits", "recent_visits", "last_step"]).astype(np.float32)


class FreeRules:
    """Each is filled up with trending items, as a shop's own would be."""

    def __init__(self, timeline: Timeline, cut: int, items: Ids, known: Bools) -> None:
        events, size, self._items, self._known = timeline.events, len(items), items, known
        before = events.timestamp <= cut
        ages = events.timestamp[before].max() - events.timestamp[before]
        self._trending = np.argsort(-np.bincount(events.item[before], np.exp(-ages / TRENDING), size), kind="stable")
        itself = SparseRows.of_lists(
            np.arange(size)[:, None]
        )  # as in the usual kNN, an item is its own nearest neighbour
        cosines = cosine_table(timeline, timeline.people, before, np.ones(len(events)), np.full(size, MOST_KEPT))
        self._neighbours = merged([cosines, itself])

    def lists(self, queries: Sequence[Query]) -> dict[Contender, Lists]:
        """Each rule's list for each query."""
        parts = [self._lists(queries[first : first + AT_ONCE]) for first in range(0, len(queries), AT_ONCE)]
        return {name: [items for part in parts for items in part[name]] for name in parts[0]}

    def _lists(self, queries: Sequence[Query]) -> dict[Contender, Lists]:
        k, size, facts = queries[0].k, len(self._items), OrganicFacts(kinds={})
        histories = as_arrays([each.history for each in queries], [each.at for each in queries], self._items, facts)
        recency, excluded = (
            RecencyWeights(histories, facts),
            padded([self._items.find(each.rules.exclude).tolist() for each in queries]),
        )
        trending = SparseRows.of_lists(np.tile(self._trending[: excluded.shape[1] + 2 * k], (len(queries), 1)))

        def filled(scores: SparseRows, mix: Floats) -> Lists:
            own = scores.best(k, mix, self._known, excluded)
            fill = trending.best(k, np.ones(1), self._known, np.hstack([excluded, own]))
            return [row[row != UNKNOWN][:k].tolist() for row in np.hstack([own, fill])]

        return {
            "trending": filled(trending, np.ones(1)),
            "own_history": filled(recency.all_items().summed(size), _OFTEN_AND_LATELY),
            "neighbours": filled(recency.latest_items().times(self._neighbours, size), np.ones(2 * len(DECAYS))),
        }
