"""How the items of one list take sales from each other, so that none is counted twice."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.caused.features import CatalogueKinds
from butfor.caused.model import TakeFacts


@cache
def crowding_kernel() -> Any:
    """Import and return the compiled loop, so that only a process which ranks by cause loads it."""
    from butfor.caused.kernels import crowding

    return crowding


class Competition(NamedTuple):
    """The competition in one person's list.

    An item's *take*, its chance of being bought through the list, falls with each item of its *kind* above it. A kind
    is a group of items that are alternatives to each other.
    """

    kinds: CatalogueKinds
    facts: TakeFacts
    kinds_in_visit: Ints

    def crowding(self, items: Ints | Sequence[int]) -> Floats:
        """Return the factor by which items of the same kind further up a list lower each item's chance of a sale."""
        shares: Floats = crowding_kernel()(
            np.asarray(items, np.int32),
            self.kinds.row_of_index,
            self.kinds.tables.kind_of,
            self.kinds_in_visit,
            self.facts.same_kind_power,
            self.facts.other_kind_power,
        )
        return shares

    def discounts(self, items: Sequence[int]) -> list[float]:
        """Return the factor by which its position and the like items above it lower each item's chance of a sale."""
        power = self.facts.position_power
        return [share * position**power for position, share in enumerate(self.crowding(items).tolist(), start=1)]
