"""What the network learns from: at each cut, the items that came next and a weighted sample of all the others."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats, Ints, along, top
from butfor.ids import UNKNOWN
from butfor.organic.features import PROPOSED, FeatureBuilder, NeighbourTables
from butfor.organic.sparse import SparseRows, ranges, starts_of
from butfor_trainer.data.timeline import Cuts, Timeline

PLACES = 64  # items kept for each cut
MOST_NEXT = 20  # of them, those that came next
AT_RANDOM = 6  # and those that stand for all that was not retrieved
FURTHER = 200  # neighbours past the candidates: a narrow filter reaches them, so they must be scored rightly too


@dataclass(frozen=True, eq=False)
class Examples:
    """For each cut, PLACES items."""

    features: Floats  # float16 [cuts, PLACES, FEATURES]
    came_next: Bools
    ln_weights: Floats  # of how many items each stands for; −∞ for an empty place
    person: Ints  # for each cut

    @classmethod
    def collected(cls, parts: Iterable["Examples"], most: int) -> Self:
        """All of them, which are at most so many, with no second copy in memory."""
        whole: list[Floats] = []
        count = 0
        for part in parts:
            columns = vars(part).values()
            whole = whole or [np.empty((most, *column.shape[1:]), column.dtype) for column in columns]
            for kept, column in zip(whole, columns, strict=True):
                kept[count : count + len(column)] = column
            count += len(part.person)
        return cls(*(column[:count] for column in whole))


def examples_at(
    cuts: Cuts, timeline: Timeline, kinds: Ints, shelf: NeighbourTables, rng: np.random.Generator
) -> Examples:
    """The candidates are retrieved as the service would."""
    size, count = len(shelf.row_of_index), len(cuts)
    outlook, everything = FeatureBuilder(shelf, timeline.histories(cuts, kinds)), np.ones(size, bool)
    wanted = _next_items(cuts, timeline, shelf, rng)
    trending = np.tile(shelf.trending(shelf.row_of_index, PROPOSED), (count, 1))
    retrieved = outlook.candidates(everything, wanted, trending)
    further = outlook.further_neighbours(FURTHER, everything, np.hstack([wanted, retrieved]))
    retrieved = np.hstack([retrieved, further])

    taken = np.concatenate([wanted, retrieved], axis=1)
    drawn = SparseRows.of_lists(rng.integers(size, size=(count, 4 * AT_RANDOM))).best(
        AT_RANDOM, np.ones(1), everything, taken
    )
    rest = (size - (taken != UNKNOWN).sum(axis=1)) / np.maximum((drawn != UNKNOWN).sum(axis=1), 1)

    # Priority sampling (Duffield, Lund and Thorup, 2007), which favours the front of the candidates and is unbiased.
    items = np.concatenate([taken, drawn, np.full((count, PLACES + 1), UNKNOWN)], axis=1)
    sizes = np.full(items.shape, 1e9)
    sizes[:, MOST_NEXT : taken.shape[1]] = (10 + (retrieved != UNKNOWN).cumsum(axis=1)) ** -0.7
    priorities = (items != UNKNOWN) * sizes / (1 - rng.random(items.shape))
    order = top(priorities, PLACES + 1)
    kept, threshold = order[:, :-1], along(priorities, order[:, -1:])
    weights = np.where(kept >= taken.shape[1], rest[:, None], np.maximum(threshold / along(sizes, kept), 1))
    items = along(items, kept)
    ln_weights = np.where(items == UNKNOWN, -np.inf, np.log(np.maximum(weights, 1))).astype(np.float32)
    came_next = (kept < MOST_NEXT) & (items != UNKNOWN)
    return Examples(outlook.features(items).astype(np.float16), came_next, ln_weights, timeline.events.user[cuts.cut])


def _next_items(cuts: Cuts, timeline: Timeline, shelf: NeighbourTables, rng: np.random.Generator) -> Ints:
    """[cuts, MOST_NEXT], at random if more came."""
    ends, size = np.minimum(cuts.end, cuts.cut + 10 * MOST_NEXT), len(shelf.row_of_index)
    events = timeline.events[ranges(cuts.cut, ends)]
    lots = rng.random((len(events), 1), np.float32)
    coming = SparseRows(starts_of(ends - cuts.cut), np.where(events.prompted, UNKNOWN, events.item), lots)
    return coming.summed(size).best(MOST_NEXT, np.ones(1), np.ones(size, bool))
