"""Picking the highest few of some numbers, for compiled loops.

A heap or an insertion sort spends most of its time on branches that the processor guesses wrongly. This only counts.

The items that may still be picked are marked in a row of bits, as in a `Bitmaps`.
"""

import numpy as np

from butfor.arrays import Floats, Ints

_COMPARED_AT_ONCE = 64  # numbers, with SIMD. Fewer would be compared one by one


def open_bits(allowed: Ints, row: int, taken: Ints) -> Ints:
    """Return a new row of bits that marks the items which may still be picked for one list of a batch.

    They are those that the list's row of `allowed` marks, less the `taken` ones. If `allowed` has only one row, it
    holds for every list.
    """
    bits: Ints = allowed[min(row, len(allowed) - 1)].copy()
    for index in taken:
        take(bits, index)
    return bits


def is_open(bits: Ints, index: int) -> int:
    """Return 1 if the bits mark an item, and else 0. They never mark UNKNOWN."""
    is_marked: int = bits[index >> 3] >> (index & 7) & 1
    return is_marked


def take(bits: Ints, index: int) -> None:
    """Clear an item's bit, so that it cannot be picked again."""
    bits[index >> 3] &= ~(1 << (index & 7))


def put_best(places: Ints, items: Ints, priorities: Floats, factors: Floats, bits: Ints) -> None:
    """Pick the `items` with the highest `priorities` among those that `bits` marks, and write them into `places`.

    The best comes first, and the picked items' bits are cleared.

    A priority is multiplied by its item's entry in `factors`, unless that is empty. The priorities are overwritten.
    """
    open_items = np.empty(len(items), np.int32)
    size = 0
    for position, index in enumerate(items):
        open_items[size] = index  # it stays only if `size` goes up
        priorities[size] = priorities[position] * np.float32(factors[index]) if len(factors) else priorities[position]
        size += is_open(bits, index)
    for place, position in enumerate(top_positions(priorities[:size], len(places))):
        places[place] = open_items[position]
        take(bits, open_items[position])


def top_positions(priorities: Floats, count: int) -> Ints:
    """Return the positions of the `count` highest priorities, or of all, highest first. Of equals, the earlier wins."""
    count = min(count, len(priorities))
    positions = np.empty(count + 1, np.int64)
    chosen = np.full((count // _COMPARED_AT_ONCE + 1) * _COMPARED_AT_ONCE, -np.inf, priorities.dtype)
    threshold, ties = _nth_highest(priorities, count)
    size = 0
    for position, priority in enumerate(priorities):
        positions[size] = position  # it stays only if `size` goes up
        chosen[size] = priority
        is_tie = priority == threshold
        size += (priority > threshold) | (is_tie & (ties > 0))
        ties -= is_tie
    chosen[size] = -np.inf

    in_order = np.empty(size, np.int64)
    equals_so_far = np.zeros(size, np.int32)  # by the number of higher ones
    for member in range(size):
        higher = np.int32(0)
        for other in range(len(chosen)):
            higher = np.int32(higher + (chosen[other] > chosen[member]))
        in_order[higher + equals_so_far[higher]] = positions[member]
        equals_so_far[higher] += 1
    return in_order


def _nth_highest(numbers: Floats, n: int) -> tuple[float, int]:
    """Return the nth highest number, and how many of the n highest equal it, by quickselect. NaN is passed over."""
    remaining = numbers.copy()
    size = len(remaining)
    while size and n:
        pivot = remaining[size // 2]
        higher = equal = 0
        for place in range(size):
            higher += remaining[place] > pivot
            equal += remaining[place] == pivot
        if higher < n <= higher + equal:
            return pivot, n - higher
        if pivot != pivot:
            size -= 1
            remaining[(size + 1) // 2] = remaining[size]
            continue
        kept = 0
        for place in range(size):
            number = remaining[place]
            remaining[kept] = number
            kept += number > pivot if n <= higher else number < pivot
        size = kept
        n -= 0 if n <= higher else higher + equal
    return (-np.inf if n else np.inf), 0
