"""A numbered set of ids, held in flat arrays so that a million cost 30 MB and can be mapped."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from butfor.arrays import Ints
from butfor.growing import appended

MAX_ID_LENGTH = 256
UNKNOWN = -1


def hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each text.

    The hashes are the same in every process and release. Stored models, and the choice of the rows that the gate holds
    out, depend on that.
    """
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, texts)), np.uint64)


@dataclass(frozen=True, eq=False)
class Ids:
    """An immutable table of distinct ids, each with a number from 0 up, which can be looked up in both directions.

    Ids are told apart by a 64-bit hash. Among ten million, the odds that any two share one are 3e-6.
    """

    text: NDArray[np.uint8]  # every id in UTF-8, end to end
    offsets: Ints  # id n is text[offsets[n]:offsets[n + 1]]
    keys: NDArray[np.uint64]  # the hashes, sorted
    numbers: Ints  # the number of the id that has each key

    @classmethod
    def of(cls, ids: Sequence[str] = ()) -> Self:
        """Build a table that numbers the given ids in their order. They must be distinct."""
        empty = cls(
            text=np.zeros(0, np.uint8), offsets=np.zeros(1, np.int64), keys=hashes([]), numbers=np.zeros(0, np.int32)
        )
        return empty.extended(ids)

    def extended(self, ids: Sequence[str]) -> Self:
        """Return a table with the given ids added after the present ones. They must be new and distinct."""
        if not ids:
            return self
        encoded = [id_.encode() for id_ in ids]
        ends = self.offsets[-1] + np.cumsum([len(id_) for id_ in encoded])
        keys = hashes(ids)
        order = np.argsort(keys)
        places = np.searchsorted(self.keys, keys[order])
        return type(self)(
            text=appended(self.text, np.frombuffer(b"".join(encoded), np.uint8)),
            offsets=appended(self.offsets, ends),
            keys=np.insert(self.keys, places, keys[order]),
            numbers=np.insert(self.numbers, places, order + len(self)),
        )

    def find(self, ids: Iterable[str]) -> Ints:
        """Return each id's number, or UNKNOWN (−1) for an id that the table lacks."""
        return self._find(hashes(ids))

    def find_one(self, id_: str) -> int:
        """Return one id's number, or UNKNOWN. This takes a seventh of the time that `find` does for one."""
        key = xxh3_64_intdigest(id_.encode())
        keys = self.keys.data
        place = bisect_left(keys, key)
        return int(self.numbers[place]) if place < len(keys) and keys[place] == key else UNKNOWN

    def find_all(self, other: "Ids") -> Ints:
        """Return this table's number for every id of another table, in that one's order; UNKNOWN where it has none."""
        numbers = np.empty(len(other), np.int32)
        numbers[other.numbers] = self._find(other.keys)
        return numbers

    def _find(self, keys: NDArray[np.uint64]) -> Ints:
        if not len(self):
            return np.full(len(keys), UNKNOWN, np.int32)
        places = self.keys[:-1].searchsorted(keys)
        return np.where(self.keys[places] == keys, self.numbers[places], UNKNOWN)

    @cached_property
    def _views(self) -> tuple[memoryview, memoryview]:
        return self.text.data, self.offsets.data  # indexed much faster than the arrays are

    def __getitem__(self, number: int) -> str:
        text, offsets = self._views
        return text[offsets[number] : offsets[number + 1]].tobytes().decode()

    def take(self, numbers: Iterable[int]) -> list[str]:
        """Return the id that has each of the given numbers."""
        text, offsets = self._views
        return [text[offsets[number] : offsets[number + 1]].tobytes().decode() for number in numbers]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.keys)
