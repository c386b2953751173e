"""How the items of one list take sales from each other, so that none is counted twice."""

from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from butfor.caused.features import CatalogueKinds
from butfor.caused.model import TakeFacts
from butfor.ids import UNKNOWN


class Competition(NamedTuple):
    """The competition in one person's list. An item's take falls with each item of its kind that stands above it."""

    kinds: CatalogueKinds
    facts: TakeFacts
    kinds_in_visit: Container[int]

    def crowding(self, items: Iterable[int], above: Sequence[int] = ()) -> list[float]:
        """Return the share of its take that each of the items keeps, if they stand in this order below `above`."""
        indices = np.array([*above, *items], int)
        counts: dict[int, int] = {}
        shares = []
        for kind in self.kinds.tables.kind_of[self.kinds.rows_of(indices)].tolist():
            if kind == UNKNOWN:
                shares.append(1.0)
                continue
            count = counts.get(kind, 0) + 1
            counts[kind] = count
            power = self.facts.same_kind_power if kind in self.kinds_in_visit else self.facts.other_kind_power
            shares.append(count**power)
        return shares[len(above) :]

    def discounts(self, items: Sequence[int]) -> list[float]:
        """Return the share of its take that each item of a finished list keeps, for its position and its rivals."""
        power = self.facts.position_power
        return [share * position**power for position, share in enumerate(self.crowding(items), start=1)]
