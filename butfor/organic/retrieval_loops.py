"""The compiled loops that find the neighbours of histories, and pick the candidates among them."""

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.compiled import ByteMatrix, Float32Vector, Float64Vector, Int32Matrix, Int32Vector, compiled
from butfor.ids import UNKNOWN
from butfor.organic.item_arrays import ItemArrays, revised_position
from butfor.organic.kernels import SparseArrays, SparseTuple, find_or_add, most_cells_of_product
from butfor.organic.organic import TABLES
from butfor.organic.ranking import is_open, open_bits, put_best, take
from butfor.organic.recency import DECAYS, OWN
from butfor.simd import aligned_zeros, load, store

LINK_COUNT = len(TABLES) * len(DECAYS)  # the numbers that link a history to one of its neighbours

_TABLE_COUNT = len(TABLES)
_LINK_LANES = -(-LINK_COUNT // 16) * 16  # whole registers, which are quicker to move
_OWN_PRIORITY = tuple(map(OWN.index, ["last_step", "recent_visits", "120_days"]))


@compiled
def sum_links(
    items: SparseArrays, table: SparseArrays, row_of_index: Int32Vector, index_of_row: Int32Vector
) -> SparseTuple:
    """Find the neighbours of each row of weighted items, and add up the strengths of the links to each one.

    This is the product of the rows with a model's neighbour `table`. The items and the result go by the catalogue's
    indices, and the table by the model's rows.

    An item has at most as many weights as there are DECAYS. This takes a third less time than `kernels.product`,
    since all the numbers of a cell are summed at once.
    """
    weight_count = items.values.shape[1]
    if weight_count > len(DECAYS) or table.values.shape[1] != _TABLE_COUNT:
        raise ValueError("the items have too many weights, or the table has other channels than TABLES")
    rows = np.empty(len(items.columns), np.int32)
    for cell, index in enumerate(items.columns):
        rows[cell] = UNKNOWN if index == UNKNOWN else row_of_index[index]
    most_cells, most_in_a_row = most_cells_of_product(items.starts, rows, table, len(index_of_row))

    starts = np.zeros(len(items.starts), np.int64)
    columns = np.empty(most_cells, np.int32)
    values = np.empty((most_cells, _TABLE_COUNT * weight_count), np.float32)
    # These are of the history at hand.
    neighbours = np.empty(most_in_a_row + 1, np.int32)
    sums = aligned_zeros(most_in_a_row, _LINK_LANES)
    slots = np.empty(len(index_of_row), np.uint32)
    weights = aligned_zeros(_TABLE_COUNT, _LINK_LANES)  # of the item at hand, in the lanes of each table
    for history in range(len(starts) - 1):
        count = 0
        for cell in range(items.starts[history], items.starts[history + 1]):
            if not 0 <= rows[cell] < len(table.starts) - 1:
                continue
            for number in range(_TABLE_COUNT * weight_count):
                weights[number // weight_count, number] = items.values[cell, number % weight_count]
            for link in range(table.starts[rows[cell]], table.starts[rows[cell] + 1]):
                if table.columns[link] == UNKNOWN:
                    continue
                slot = find_or_add(table.columns[link], neighbours, count, slots)
                count += slot == count
                total = load(sums, slot, 0, _LINK_LANES)
                for number in range(_TABLE_COUNT):
                    total += load(weights, number, 0, _LINK_LANES) * table.values[link, number]
                store(sums, slot, 0, total)

        first = starts[history]
        for slot in range(count):
            columns[first + slot] = index_of_row[neighbours[slot]]
        _move_rows(sums[:count], values[first:])
        starts[history + 1] = first + count
    return SparseTuple(starts, columns[: starts[-1]], values[: starts[-1]])


def _move_rows(sums: Floats, values: Floats) -> None:
    """Copy the start of each row of `sums` to `values`, and leave zeros behind."""
    for row in range(len(sums)):
        if values.shape[1] == LINK_COUNT:
            store(values, row, 0, load(sums, row, 0, LINK_COUNT))
        else:
            for number in range(values.shape[1]):
                values[row, number] = sums[row, number]
    sums.fill(0)


@compiled
def pick_candidates(
    own: SparseArrays,
    most_own: int,
    links: SparseArrays,
    most_neighbours: int,
    proposed: Int32Matrix,
    items: ItemArrays,
    demand: Float32Vector,
    factors: Float64Vector,
    allowed: ByteMatrix,
    excluded: Int32Matrix,
) -> Ints:
    """Pick each history's candidates: the best of its own items, the best of their neighbours, and the `proposed`.

    Each of the three has a run of places of its own, which ends with UNKNOWN if it is not filled. `demand` is by the
    model's row. The last three arguments are those of `kernels.best`.
    """
    own_count = 0
    for history in range(len(excluded)):
        own_count = max(own_count, min(own.starts[history + 1] - own.starts[history], most_own))
    first_proposed = own_count + (most_neighbours if len(links.columns) else 0)

    candidates = np.full((len(excluded), first_proposed + proposed.shape[1]), UNKNOWN, np.int32)
    for history, row in enumerate(candidates):
        bits = open_bits(allowed, history, excluded[history])
        put_best(row[:own_count], _columns_in(own, history), _own_priorities(own, history), factors, bits)
        promises = _promises(links, history, items, demand)
        put_best(row[own_count:first_proposed], _columns_in(links, history), promises, factors, bits)
        place = first_proposed
        for index in proposed[history]:
            if is_open(bits, index):
                take(bits, index)
                row[place] = index
                place += 1
    return candidates


def _columns_in(matrix: SparseArrays, row: int) -> Ints:
    return matrix.columns[matrix.starts[row] : matrix.starts[row + 1]]


def _own_priorities(own: SparseArrays, history: int) -> Floats:
    """Return the number by which each of a history's own items is retrieved: how lately and how often it was had."""
    first = own.starts[history]
    priorities = np.zeros(own.starts[history + 1] - first, np.float32)
    for offset in range(len(priorities)):
        for number in _OWN_PRIORITY:
            priorities[offset] += own.values[first + offset, number]
    return priorities


def _promises(links: SparseArrays, history: int, items: ItemArrays, demand: Floats) -> Floats:
    """Return the number by which each of a history's neighbours is retrieved: the sum of its links, times its demand.

    By links alone, rare items that met the history by chance would crowd out those that people go on to buy. A new item
    gets only its share of that number.
    """
    first = links.starts[history]
    promises = np.empty(links.starts[history + 1] - first, np.float32)
    for offset, index in enumerate(_columns_in(links, history)):
        position = revised_position(items, index)
        share = np.float32(1) if position == UNKNOWN else items.shares[position]
        promises[offset] = demand[min(items.stand_in_rows[index], len(demand) - 1)] * share
    for offset in range(len(promises)):
        promises[offset] *= np.sum(load(links.values, first + offset, 0, LINK_COUNT))
    return promises
