"""The caps of a list in the form that the compiled loop in `filling.py` takes. `caps.py` states their rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Ints, starts_of
from butfor.catalogue.catalogue import Catalogue
from butfor.compiled import Int32Vector, Int64Vector, Record
from butfor.policy.filters import shared_column


@dataclass(frozen=True, eq=False)
class CapCodes(Record):
    """A list's caps, each of which limits how many of its items may share one value of an attribute.

    Each item's values of those attributes are held as numeric codes. The attributes' arrays lie end to end.
    """

    most: Int64Vector  # for each attribute: how many of a list's items may share one of its values
    first_starts: Int64Vector  # for each attribute: where its part of `starts` begins
    first_codes: Int64Vector  # and that of `codes`
    starts: Int64Vector  # for each item up to an attribute's last: where its codes begin, within that attribute's part
    codes: Int32Vector

    @classmethod
    def of(cls, catalogue: Catalogue, max_per: Mapping[str, int]) -> Self:
        """Gather the values of the attributes that `max_per` names."""
        look_ups = [shared_column(catalogue, name).codes_by_row for name in max_per]
        return cls(
            most=np.array(list(max_per.values()), np.int64),
            first_starts=starts_of([len(starts) for starts, _ in look_ups]),
            first_codes=starts_of([len(codes) for _, codes in look_ups]),
            starts=np.concatenate([np.zeros(0, np.int64), *(starts for starts, _ in look_ups)]),
            codes=np.concatenate([np.zeros(0, np.int32), *(codes for _, codes in look_ups)]),
        )


NO_CAPS = CapCodes.of(Catalogue(), {})


def fits_caps(caps: CapCodes, items: Ints, place: int) -> bool:
    """Return whether the caps have room for the item at a place of a list, below the items above it. For loops only."""
    for attribute, most in enumerate(caps.most):
        first, end = _cells_of(caps, attribute, items[place])
        for cell in range(first, end):
            sharers = 0
            for earlier in range(place):
                first_of_earlier, end_of_earlier = _cells_of(caps, attribute, items[earlier])
                for cell_of_earlier in range(first_of_earlier, end_of_earlier):
                    sharers += caps.codes[cell_of_earlier] == caps.codes[cell]
            if sharers >= most:
                return False
    return True


def _cells_of(caps: CapCodes, attribute: int, index: int) -> tuple[int, int]:
    """Return where an item's codes of an attribute begin and end in `caps.codes`."""
    last = caps.first_starts[attribute + 1] - 1
    row = caps.first_starts[attribute] + index
    offset = caps.first_codes[attribute]
    return offset + caps.starts[min(row, last)], offset + caps.starts[min(row + 1, last)]
