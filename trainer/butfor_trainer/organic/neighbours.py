"""Each item's best neighbours, in each of the organic model's TABLES."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.organic.content import Content
from butfor.organic.sparse import Sparse, starts_of
from butfor_trainer.data.timeline import Runs, Timeline

KEPT = 100  # neighbours of each item in each table
LARGEST_GROUP = 300  # of a person's or a visit's events, the latest; the work grows as its square
STEPS_AHEAD = 5
DAMPING = 0.5  # a group of n items weighs n to the minus this
SHRINKAGE = 1.0  # added to a cosine's denominator, so that one shared person does not make two rare items twins
# Candidates are retrieved by the sum of all tables, so these two are brought to the scale of the cosines.
TWO_STEPS_SCALE, ALIKE_SCALE = 5.0, 0.05
_ROWS_AT_ONCE = 256


def neighbour_table(timeline: Timeline, counted: Bools, weights: Floats, alike: Sparse) -> Sparse:
    """From the `counted` events, each with its weight, and an `alike_table`. It has a channel for each of TABLES."""
    items = len(alike)
    direct = [
        cosine_table(timeline, timeline.people, counted, weights, items),
        cosine_table(timeline, timeline.visits, counted, weights, items),
        _follows(timeline, counted, weights, items),
    ]
    return merged([*direct, _two_steps(merged(direct)), alike])


def alike_table(content: Content, items: int) -> Sparse:
    """By words and attributes. It gives neighbours to items that have no events."""
    table = _best_products(content.vectors, content.items_by_term, items)
    return replace(table, values=ALIKE_SCALE * table.values**2)


def merged(tables: Sequence[Sparse]) -> Sparse:
    """One table, with a channel for each of these."""
    items, channels = len(tables[0]), np.eye(len(tables), dtype=np.float32)

    def block(first: int) -> Sparse:
        parts = [table.part(first, first + _ROWS_AT_ONCE) for table in tables]
        cells = [
            (part.rows, part.columns, part.values * channel) for part, channel in zip(parts, channels, strict=True)
        ]
        rows, columns, values = map(np.concatenate, zip(*cells, strict=True))
        return Sparse.of(rows, columns, values, len(parts[0])).summed(items)

    most_cells = sum(len(table.columns) for table in tables)
    return Sparse.stacked(map(block, range(0, items, _ROWS_AT_ONCE)), most_cells, len(tables))


def _two_steps(direct: Sparse) -> Sparse:
    """Where a random walk on the direct links is after two steps. It joins items that the log never has together."""
    strengths = direct.values.sum(axis=1) ** 2
    chances = strengths / np.bincount(direct.rows, strengths)[direct.rows]
    walk = replace(direct, values=chances[:, None].astype(np.float32))
    table = _best_products(walk, walk, len(direct))
    return replace(table, values=TWO_STEPS_SCALE * table.values)


def _members(timeline: Timeline, groups: Runs, counted: Bools, weights: Floats, items: int) -> Sparse:
    """Groups by items: each item once, with the weight of its latest event there."""
    places = np.flatnonzero(counted & (groups.end - np.arange(len(timeline)) <= LARGEST_GROUP))[::-1]
    _, latest = np.unique(groups.number[places] * items + timeline.events.item[places], return_index=True)
    places = places[latest]
    return Sparse.of(groups.number[places], timeline.events.item[places], weights[places], int(groups.starts.sum()))


def cosine_table(timeline: Timeline, groups: Runs, counted: Bools, weights: Floats, items: int) -> Sparse:
    """The cosine of two items over these groups of events, such as people or visits."""
    members = _members(timeline, groups, counted, weights, items)
    sizes = np.diff(members.starts)[members.rows]
    values = np.sqrt(members.values[:, 0] * (sizes > 1) / sizes**DAMPING)
    lengths = np.sqrt(
        np.bincount(members.columns, values**2, items) + SHRINKAGE * np.mean(values**2 if len(values) else 1)
    )
    scaled = Sparse(
        members.starts, members.columns, (values / (lengths[members.columns] + 1e-9))[:, None].astype(np.float32)
    )
    return _best_products(scaled.transposed(items), scaled, items)


def _follows(timeline: Timeline, counted: Bools, weights: Floats, items: int) -> Sparse:
    """How often one item comes in the few steps after another, by 1/gap, as a share of all that does."""
    members = _members(timeline, timeline.steps, counted, weights, items)
    person, sizes, steps = timeline.people.number[timeline.steps.starts], np.diff(members.starts), members.rows
    cells = []
    for gap in range(1, STEPS_AHEAD + 1):
        later = (steps >= gap) & (person[steps] == person.take(steps - gap, mode="clip"))
        cells.append((steps[later] - gap, members.columns[later], 1 / (gap * sizes[steps[later]])))
    rows, columns, values = map(np.concatenate, zip(*cells, strict=True))
    ahead = Sparse.of(rows, columns, values, len(members))
    leads = members.values[:, 0] / sizes[steps] ** DAMPING
    totals = np.bincount(members.columns, leads * np.bincount(rows, values, len(members))[steps], items)
    shares = leads / (totals[members.columns] + SHRINKAGE * np.mean(leads if len(leads) else 1))
    return _best_products(Sparse.of(members.columns, steps, shares, items), ahead, items)


def _best_products(left: Sparse, right: Sparse, items: int) -> Sparse:
    """The product's highest cells in each row, off the diagonal. A few rows at a time, so that memory is bounded."""
    everything = np.ones(items, bool)

    def block(first: int) -> Sparse:
        product = left.part(first, first + _ROWS_AT_ONCE).times(right, items)
        best = product.best(KEPT, np.ones(1), everything, taken=np.arange(first, first + len(product))[:, None])
        values = product.at(best, items)
        linked = values[:, :, 0] > 0
        return Sparse(starts_of(linked.sum(axis=1)), best[linked], values[linked])

    return Sparse.stacked(map(block, range(0, items, _ROWS_AT_ONCE)), KEPT * items, channels=1)
