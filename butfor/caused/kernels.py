"""The loop behind `Competition`, which Numba compiles when this module is imported, and caches on disk.

In Python it took a third of all that ranking by cause adds to a request.
"""

import numpy as np
from numba import types

from butfor.arrays import Floats, Ints
from butfor.organic.kernels import COLUMNS, compiled


@compiled(COLUMNS, COLUMNS, COLUMNS, COLUMNS, types.float64, types.float64)
def crowding(
    indices: Ints,
    row_of_index: Ints,
    kind_of: Ints,
    kinds_in_visit: Ints,
    same_kind_power: float,
    other_kind_power: float,
) -> Floats:
    """Return, for each of a list's items, one more than the items of its kind above it, raised to its kind's power."""
    kinds = np.full(len(indices), -1, np.int32)
    shares = np.ones(len(indices))
    for place, index in enumerate(indices):
        if index < 0:
            continue
        kind = kind_of[min(row_of_index[index], len(kind_of) - 1)]
        kinds[place] = kind
        rivals = 0
        for earlier_kind in kinds[:place]:
            rivals += earlier_kind == kind
        if rivals and kind >= 0:
            shares[place] = (1 + rivals) ** (same_kind_power if kind in kinds_in_visit else other_kind_power)
    return shares
