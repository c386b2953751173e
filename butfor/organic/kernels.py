"""The loops behind `sparse.py`, compiled by Numba when this module is imported, and cached on disk.

Each uses a *sparse set* (Briggs and Torczon, 1993): `slots[column]` says where a column stands in the row at hand, and
is believed only if that place holds that column. So it is never cleared, and a row costs what it touches.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, types

from butfor.arrays import Bools, Floats, Ints

STARTS, _COLUMNS, _PRIORITIES, _MARKS, _VALUES, _LISTS = (
    types.Array(kind, dimensions, "C", readonly=True)
    for kind, dimensions in (
        (types.int64, 1),
        (types.int32, 1),
        (types.float32, 1),
        (types.boolean, 1),
        (types.float32, 2),
        (types.int32, 2),
    )
)
MATRIX = STARTS, _COLUMNS, _VALUES


def compiled(*arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compiles a loop for arguments of these types, to run without the interpreter's lock."""

    def compiling(loop: Callable[..., Any]) -> Any:
        try:
            return njit(arguments, cache=True, nogil=True)(loop)
        except RuntimeError:  # Numba has found no folder that it may write, as on a read-only system
            return njit(arguments, nogil=True)(loop)

    return compiling


@compiled(*MATRIX, *MATRIX, types.int64)
def product(
    starts: Ints, columns: Ints, values: Floats, b_starts: Ints, b_columns: Ints, b_values: Floats, width: int
) -> tuple[Ints, Ints, Floats]:
    """See `Sparse.times`."""
    most, channels = 0, values.shape[1]
    for row in range(len(starts) - 1):
        touched = 0
        for via in columns[starts[row] : starts[row + 1]]:
            if 0 <= via < len(b_starts) - 1:
                touched += b_starts[via + 1] - b_starts[via]
        most += min(touched, width)
    out_starts, out_columns = np.zeros(len(starts), np.int64), np.empty(most, np.int32)
    out = np.zeros((most, b_values.shape[1] * channels), np.float32)
    slots, count = np.empty(width, np.int64), 0
    for row in range(len(starts) - 1):
        first = count
        for entry in range(starts[row], starts[row + 1]):
            via = columns[entry]
            if not 0 <= via < len(b_starts) - 1:
                continue
            for b_entry in range(b_starts[via], b_starts[via + 1]):
                column = b_columns[b_entry]
                slot = slots[column]
                if not (first <= slot < count and out_columns[slot] == column):
                    slot = slots[column] = count
                    out_columns[slot] = column
                    count += 1
                for b_channel in range(b_values.shape[1]):
                    strength = b_values[b_entry, b_channel]
                    if strength:
                        for channel in range(channels):
                            out[slot, b_channel * channels + channel] += strength * values[entry, channel]
        out_starts[row + 1] = count
    return out_starts, out_columns[:count], out[:count]


@compiled(*MATRIX, _LISTS, types.int64)
def gather(starts: Ints, columns: Ints, values: Floats, wanted: Ints, width: int) -> Floats:
    """See `Sparse.at`."""
    found = np.zeros((len(wanted), wanted.shape[1], values.shape[1]), np.float32)
    slots = np.empty(width, np.int64)
    for row in range(len(wanted)):
        for entry in range(starts[row], starts[row + 1]):
            if columns[entry] >= 0:
                slots[columns[entry]] = entry
        for place in range(wanted.shape[1]):
            column = wanted[row, place]
            if column >= 0 and starts[row] <= slots[column] < starts[row + 1] and columns[slots[column]] == column:
                for channel in range(values.shape[1]):
                    found[row, place, channel] = values[slots[column], channel]
    return found


@compiled(*MATRIX, *MATRIX, _LISTS, types.int64)
def dots(
    starts: Ints,
    columns: Ints,
    values: Floats,
    b_starts: Ints,
    b_columns: Ints,
    b_values: Floats,
    wanted: Ints,
    width: int,
) -> Floats:
    """See `Sparse.dots`."""
    found = np.zeros((len(wanted), wanted.shape[1], values.shape[1]), np.float32)
    slots = np.empty(width, np.int64)
    for row in range(len(wanted)):
        for entry in range(starts[row], starts[row + 1]):
            slots[columns[entry]] = entry
        for place in range(wanted.shape[1]):
            b_row = wanted[row, place]
            if b_row < 0:
                continue
            for b_entry in range(b_starts[b_row], b_starts[b_row + 1]):
                slot, weight = slots[b_columns[b_entry]], b_values[b_entry, 0]
                if starts[row] <= slot < starts[row + 1] and columns[slot] == b_columns[b_entry]:
                    for channel in range(values.shape[1]):
                        found[row, place, channel] += weight * values[slot, channel]
    return found


@compiled(STARTS, _VALUES)
def peaks(starts: Ints, values: Floats) -> Floats:
    """See `Sparse.peaks`."""
    highest = np.zeros((len(starts) - 1, values.shape[1]), np.float32)
    for row in range(len(highest)):
        for entry in range(starts[row], starts[row + 1]):
            for channel in range(values.shape[1]):
                highest[row, channel] = max(highest[row, channel], values[entry, channel])
    return highest


@compiled(STARTS, _COLUMNS, _PRIORITIES, _MARKS, _LISTS, types.int64)
def best(starts: Ints, columns: Ints, priorities: Floats, allowed: Bools, taken: Ints, count: int) -> Ints:
    """See `Sparse.best`."""
    chosen, kept = np.empty((len(taken), count), np.int32), np.empty(count, np.float32)
    slots = np.empty(len(allowed), np.int64)
    for row in range(len(taken)):
        for place in range(taken.shape[1]):
            if taken[row, place] >= 0:
                slots[taken[row, place]] = place
        size = 0
        for entry in range(starts[row], starts[row + 1]):
            column, priority = columns[entry], priorities[entry]
            if (size == count and priority <= kept[-1]) or column < 0 or not allowed[column]:
                continue
            if 0 <= slots[column] < taken.shape[1] and taken[row, slots[column]] == column:
                continue
            size = min(size + 1, count)
            place = size - 1
            while place and kept[place - 1] < priority:
                kept[place], chosen[row, place] = kept[place - 1], chosen[row, place - 1]
                place -= 1
            kept[place], chosen[row, place] = priority, column
        for place in range(size, count):
            chosen[row, place] = -1
    return chosen
