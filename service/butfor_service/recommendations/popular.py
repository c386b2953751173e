"""Lists for when no model ranks."""

from collections.abc import Sequence
from itertools import chain, islice
from weakref import WeakKeyDictionary

import numpy as np

from butfor.catalogue import Catalogue
from butfor.eligibility import FEW_EXCLUSIONS, MAX_K, Eligible, Shelf
from butfor.ids import UNKNOWN


class Popular:
    def __init__(self, catalogue: Catalogue, item_ids: Sequence[str]) -> None:
        self.item_ids = item_ids
        self._slots = catalogue.ids.find(item_ids)
        self._best: WeakKeyDictionary[Shelf, list[int]] = WeakKeyDictionary()

    def fill(self, start: Sequence[int], eligible: Eligible, k: int) -> list[int]:
        """`start`, then the most rewarded of the other eligible items, then any of them."""
        shelf, enough = eligible.shelf, MAX_K + FEW_EXCLUSIONS
        if shelf not in self._best:
            rewarded = self._slots[shelf.places(self._slots) != UNKNOWN]
            self._best[shelf] = np.append(rewarded[:enough], shelf.slots[:enough]).tolist()
        others = (slot for slot in self._best[shelf] if slot not in eligible.excluded)
        return list(islice(dict.fromkeys(chain(start, others)), k))
