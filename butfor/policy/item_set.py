"""A set of items that many requests share."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from butfor.arrays import Bools, Ints, marked
from butfor.ids import UNKNOWN


@dataclass(frozen=True, eq=False)
class ItemSet:
    """Some of the catalogue's items. Requests with the same filter share one set, and so one search."""

    indices: Ints  # in ascending order
    whole: int = 0  # where it is only a part of the set that lists are chosen from, the size of that
    _marks: list[Bools] = field(default_factory=list, init=False, repr=False)  # kept once asked for

    @classmethod
    def where(cls, marks: Bools) -> Self:
        """The items that are marked, given a mark for each in the catalogue."""
        items = cls(np.flatnonzero(marks).astype(np.int32))
        items._marks.append(marks)
        return items

    def marks(self, size: int) -> Bools:
        """The inverse of `where`, for a catalogue of this size."""
        if not self._marks:
            self._marks.append(marked(self.indices, size))
        return self._marks[0]

    def locate(self, indices: Ints) -> Ints:
        """Where each of these items stands in the set, or UNKNOWN."""
        if not len(self.indices):
            return np.full(len(indices), UNKNOWN)
        places = self.indices[:-1].searchsorted(indices.astype(self.indices.dtype))
        return np.where(self.indices[places] == indices, places, UNKNOWN)
