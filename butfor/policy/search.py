"""Searching a model's FAISS indexes among one set of the catalogue's items."""

from itertools import product
from weakref import WeakKeyDictionary

from butfor.arrays import Floats, Ints
from butfor.model.embeddings import Embeddings
from butfor.model.index import REACHES, Search
from butfor.policy.item_set import ItemSet


class Searches:
    """A search takes time to set up, so each is kept for as long as its set of items is."""

    def __init__(self, embeddings: Embeddings) -> None:
        self._embeddings = embeddings
        indexes = embeddings.model.indexes
        self._reaches = REACHES if any(index.promise is not None for index in indexes.values()) else REACHES[:1]
        self._searches = {
            kind: WeakKeyDictionary[ItemSet, tuple[Search, Ints]]() for kind in product(indexes, self._reaches)
        }

    def prepare(self, items: ItemSet, *, every_length: bool) -> None:
        """Do now what the first requests for this set would have to, or at least those for short lists."""
        for scorer, reach in self._searches:
            if every_length or reach == REACHES[0]:
                self._search(scorer, reach, items)

    def best(self, scorer: str, items: ItemSet, vectors: Floats, k: int) -> Ints:
        """[vectors, k]: the indices of the items with the largest inner products, best first."""
        reach = next((reach for reach in self._reaches if k <= reach), self._reaches[-1])
        search, new_items = self._search(scorer, reach, items)
        rows = search.best(vectors, k)
        indices = self._embeddings.index_of_row.take(rows, mode="clip")
        if len(new_items):
            new = rows >= self._embeddings.first_new_row
            indices[new] = new_items[rows[new] - self._embeddings.first_new_row]
        return indices

    def _search(self, scorer: str, reach: int, items: ItemSet) -> tuple[Search, Ints]:
        """With the indices of the items that are newer than the model."""
        searches, embeddings = self._searches[scorer, reach], self._embeddings
        if items not in searches:
            model, (rows, new) = embeddings.model, embeddings.rows_of(items.indices)
            further = embeddings.items(scorer, new)
            searches[items] = (
                Search(model.indexes[scorer], model.scorers[scorer].items, rows, further, reach, items.whole),
                new,
            )
        return searches[items]
