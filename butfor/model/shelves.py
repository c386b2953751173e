"""Searching a model's indexes for the items on one shelf of the catalogue."""

from itertools import product
from weakref import WeakKeyDictionary

from butfor.arrays import Floats, Ints
from butfor.eligibility import Shelf
from butfor.model.index import REACHES, Search
from butfor.model.placement import Placement


class Shelves:
    """A search takes time to set up, so it is kept for as long as its shelf is."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        indexes = placement.model.indexes
        self._reaches = REACHES if any(index.promise is not None for index in indexes.values()) else REACHES[:1]
        self._searches = {
            kind: WeakKeyDictionary[Shelf, tuple[Search, Ints]]() for kind in product(indexes, self._reaches)
        }

    def prepare(self, shelf: Shelf) -> None:
        """Do now what the first requests for this shelf would have to."""
        for scorer, reach in self._searches:
            self._search(scorer, reach, shelf)

    def best(self, scorer: str, shelf: Shelf, queries: Floats, k: int) -> Ints:
        """For each query, the slots of the k largest inner products, best first."""
        reach = next((reach for reach in self._reaches if k <= reach), self._reaches[-1])
        search, new_slots = self._search(scorer, reach, shelf)
        rows = search.best(queries, k)
        slots = self._placement.slots.take(rows, mode="clip")
        if len(new_slots):
            new = rows >= self._placement.first_new
            slots[new] = new_slots[rows[new] - self._placement.first_new]
        return slots

    def _search(self, scorer: str, reach: int, shelf: Shelf) -> tuple[Search, Ints]:
        """With the slots of the items that are newer than the model."""
        searches, placement = self._searches[scorer, reach], self._placement
        if shelf not in searches:
            model, rows = placement.model, placement.rows[shelf.slots]
            new = rows >= placement.first_new
            further = placement.items(scorer, shelf.slots[new])
            search = Search(model.indexes[scorer], model.scorers[scorer].items, rows[~new], further, reach)
            searches[shelf] = search, shelf.slots[new]
        return searches[shelf]
