"""A numbered set of ids, held in flat arrays so that a million cost 30 MB and can be mapped."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from butfor.arrays import Ints

MAX_ID_LENGTH = 256
UNKNOWN = -1


def hashes(texts: Iterable[str]) -> NDArray[np.uint64]:
    """64 bits for each text. They are the same in every process and release: stored models and the gate's rows depend
    on it."""
    return np.fromiter((xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


@dataclass(frozen=True, eq=False)
class Ids:
    """Distinct ids, each with a number from 0 up. Ids are told apart by a 64-bit hash: among ten million, two share one
    with odds of 3e-6."""

    text: NDArray[np.uint8]  # every id in UTF-8, end to end
    offsets: Ints  # id n is text[offsets[n]:offsets[n + 1]]
    keys: NDArray[np.uint64]  # the hashes, sorted
    numbers: Ints  # the number of the id that has each key

    @classmethod
    def of(cls, ids: Sequence[str] = ()) -> Self:
        """These ids, which must be distinct, numbered in this order."""
        nothing = np.zeros(0, np.uint8), np.zeros(1, np.int64), hashes([]), np.zeros(0, np.int32)
        return cls(*nothing).extended(ids)

    def extended(self, ids: Sequence[str]) -> Self:
        """These ids, then the given ones, which must be new and distinct."""
        if not ids:
            return self
        encoded = [id_.encode() for id_ in ids]
        ends = self.offsets[-1] + np.cumsum([len(id_) for id_ in encoded])
        keys = hashes(ids)
        order = np.argsort(keys)
        places = np.searchsorted(self.keys, keys[order])
        return type(self)(
            np.append(self.text, np.frombuffer(b"".join(encoded), np.uint8)),
            np.append(self.offsets, ends),
            np.insert(self.keys, places, keys[order]),
            np.insert(self.numbers, places, order + len(self)),
        )

    def find(self, ids: Iterable[str]) -> Ints:
        """Each id's number, or UNKNOWN."""
        return self._find(hashes(ids))

    def find_all(self, other: "Ids") -> Ints:
        """As `find`, for every id of another set."""
        found = np.empty(len(other), np.int32)
        found[other.numbers] = self._find(other.keys)
        return found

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
        return str(text[offsets[number] : offsets[number + 1]], "utf-8")

    def take(self, numbers: Iterable[int]) -> list[str]:
        """The ids of these numbers."""
        text, offsets = self._views
        return [str(text[offsets[number] : offsets[number + 1]], "utf-8") for number in numbers]

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def __len__(self) -> int:
        return len(self.keys)
