"""Each item's best neighbours, in each of the organic model's TABLES."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import SparseRows, ranges, starts_of
from butfor_trainer.data.timeline import Runs, Timeline
from butfor_trainer.organic.products import best_products

MOST_KEPT, FEWEST_KEPT = 100, 3  # neighbours of each item in each table
MOST_CELLS = 10_000_000  # in each table
LARGEST_GROUP = 300  # of a person's or a visit's events, the latest; the work grows as its square
STEPS_AHEAD = 5
DAMPING = 0.5  # a group of n items weighs n to the minus this
SHRINKAGE = 1.0  # added to a cosine's denominator, so that one shared person does not make two rare items twins
# Candidates are retrieved by the sum of all tables, so these two are brought to the scale of the cosines.
TWO_STEPS_SCALE, ALIKE_SCALE = 5.0, 0.05
_ROWS_AT_ONCE = 2048


def allowances(met: Ints, items: int) -> Ints:
    """How many neighbours each item keeps, given the item of every event. Where not all can have MOST_KEPT, those get
    more that are met more often, as they are the ones that histories have."""
    if items * MOST_KEPT <= MOST_CELLS:
        return np.full(items, MOST_KEPT)
    claims, low, high = np.sqrt(np.bincount(met, minlength=items) + 1), 0.0, float(MOST_KEPT)

    def at(scale: float) -> Ints:
        return (scale * claims).clip(FEWEST_KEPT, MOST_KEPT).astype(int)

    while high - low > 0.01:
        middle = (low + high) / 2
        low, high = (middle, high) if at(middle).sum() <= MOST_CELLS else (low, middle)
    return at(low)


def neighbour_table(timeline: Timeline, counted: Bools, weights: Floats, alike: SparseRows, kept: Ints) -> SparseRows:
    """From the `counted` events, each with its weight, an `alike_table` and the `allowances`. It has a channel for each
    of TABLES."""
    direct = [
        cosine_table(timeline, timeline.people, counted, weights, kept),
        cosine_table(timeline, timeline.visits, counted, weights, kept),
        _follows(timeline, counted, weights, kept),
    ]
    return merged([*direct, _two_steps(merged(direct), kept), alike])


def alike_table(content: ContentVectors, kept: Ints) -> SparseRows:
    """By words and attributes. It gives neighbours to items that have no events."""
    table = best_products(content.vectors, content.items_by_term, kept)
    return replace(table, values=ALIKE_SCALE * table.values**2)


def merged(tables: Sequence[SparseRows]) -> SparseRows:
    """One table, with a channel for each of these."""
    items, channels = len(tables[0]), np.eye(len(tables), dtype=np.float32)

    def block(first: int) -> SparseRows:
        parts = [table.part(first, first + _ROWS_AT_ONCE) for table in tables]
        cells = [
            (part.rows, part.columns, part.values * channel) for part, channel in zip(parts, channels, strict=True)
        ]
        rows, columns, values = map(np.concatenate, zip(*cells, strict=True))
        return SparseRows.of(rows, columns, values, len(parts[0])).summed(items)

    most_cells = sum(len(table.columns) for table in tables)
    return SparseRows.stacked(map(block, range(0, items, _ROWS_AT_ONCE)), most_cells, len(tables))


def _two_steps(direct: SparseRows, kept: Ints) -> SparseRows:
    """Where a random walk on the direct links is after two steps. It joins items that the log never has together."""
    direct = replace(direct, values=direct.values.sum(axis=1, keepdims=True) ** 2)
    walk = replace(direct, values=direct.values / direct.totals().repeat(np.diff(direct.starts), axis=0))
    table = best_products(walk, walk, kept)
    return replace(table, values=TWO_STEPS_SCALE * table.values)


def _members(timeline: Timeline, groups: Runs, counted: Bools, weights: Floats, items: int) -> SparseRows:
    """Groups by items: each item once, with the weight of its latest event there."""
    places = np.flatnonzero(counted & (groups.end - np.arange(len(timeline)) <= LARGEST_GROUP))[::-1]
    _, latest = np.unique(groups.number[places] * items + timeline.events.item[places], return_index=True)
    places = places[latest]
    return SparseRows.of(groups.number[places], timeline.events.item[places], weights[places], int(groups.starts.sum()))


def cosine_table(timeline: Timeline, groups: Runs, counted: Bools, weights: Floats, kept: Ints) -> SparseRows:
    """The cosine of two items over these groups of events, such as people or visits."""
    items = len(kept)
    members = _members(timeline, groups, counted, weights, items)
    sizes = np.diff(members.starts)[members.rows]
    values = np.sqrt(members.values[:, 0] * (sizes > 1) / sizes**DAMPING)
    lengths = np.sqrt(
        np.bincount(members.columns, values**2, items) + SHRINKAGE * np.mean(values**2 if len(values) else 1)
    )
    scaled = SparseRows(
        members.starts, members.columns, (values / (lengths[members.columns] + 1e-9))[:, None].astype(np.float32)
    )
    return best_products(scaled.transposed(items), scaled, kept)


def _follows(timeline: Timeline, counted: Bools, weights: Floats, kept: Ints) -> SparseRows:
    """How often one item comes in the few steps after another, by 1/gap, as a share of all that does."""
    members = _members(timeline, timeline.steps, counted, weights, len(kept))
    ahead, steps = _ahead(timeline, members), members.rows
    leads = members.values[:, 0] / np.diff(members.starts)[steps] ** DAMPING
    totals = np.bincount(members.columns, leads * ahead.totals()[steps, 0], len(kept))
    shares = leads / (totals[members.columns] + SHRINKAGE * np.mean(leads if len(leads) else 1))
    return best_products(SparseRows.of(members.columns, steps, shares, len(kept)), ahead, kept)


def _ahead(timeline: Timeline, members: SparseRows) -> SparseRows:
    """Steps by the items of their person's next few steps, each of which shares 1/gap among its own."""
    person, sizes, steps = timeline.people.number[timeline.steps.starts], np.diff(members.starts), members.rows
    beyond = np.minimum(np.arange(len(members)) + 1 + STEPS_AHEAD, person.searchsorted(person, "right"))
    firsts, ends = members.starts[1:], members.starts[beyond]

    def block(first: int) -> SparseRows:
        some = slice(first, first + 100 * _ROWS_AT_ONCE)
        cells, lengths = ranges(firsts[some], ends[some]), ends[some] - firsts[some]
        gaps = steps[cells] - np.arange(first, first + len(lengths)).repeat(lengths)
        return SparseRows(starts_of(lengths), members.columns[cells], 1 / (gaps * sizes[steps[cells]])[:, None])

    return SparseRows.stacked(
        map(block, range(0, len(members), 100 * _ROWS_AT_ONCE)), (ends - firsts).sum(), channels=1
    )
