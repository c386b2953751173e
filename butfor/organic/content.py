"""How alike items are by their words and attributes: the cosine of TF-IDF vectors."""

from functools import cached_property

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import hashes
from butfor.organic.sparse import SparseRows, ranges, starts_of

SEARCHED = 500  # items of each term, at most: those in which it weighs most


class ContentVectors:
    """One catalogue's items as vectors of terms: their attributes' values, and the words of those that are text.
    It is no part of a model, so it has an item from the moment that it is listed."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._size, self._attributes = len(catalogue.ids), catalogue.attributes
        columns = [*catalogue.attributes.values(), *catalogue.words.values()]
        items = np.concatenate([np.zeros(0, np.int32), *(each.rows for each in columns)])
        # A value that is one word is two terms, so the words' hashes are inverted.
        words = (~each.tokens for each in catalogue.words.values())
        tokens = np.concatenate([hashes([]), *(each.tokens for each in catalogue.attributes.values()), *words])
        _, terms, counts = np.unique(tokens, return_inverse=True, return_counts=True)
        weights = np.log1p(self._size / counts[terms])
        lengths = np.sqrt(np.bincount(items, weights**2, self._size))
        kept = counts[terms] > 1  # a term of one item links it to none
        self._width = len(counts)
        self.vectors = SparseRows.of(items[kept], terms[kept], weights[kept] / lengths[items[kept]], self._size)

    def __bool__(self) -> bool:
        return len(self.vectors.columns) > 0

    def describes(self, catalogue: Catalogue) -> bool:
        """Whether it holds for this catalogue too, as after a change of stock."""
        return catalogue.attributes is self._attributes

    def likeness(self, histories: SparseRows, candidates: Ints) -> Floats:
        """[rows, places, channels]: each candidate's cosines with a row's items, summed by their weights."""
        profiles = histories.times(self.vectors, self._width)
        return profiles.dots(self.vectors, candidates, self._width)

    def alike(self, histories: SparseRows) -> SparseRows:
        """The same for all items that share a term with a row's, as far as a search reaches."""
        return histories.times(self.vectors, self._width).times(self.items_by_term, self._size)

    @cached_property
    def items_by_term(self) -> SparseRows:
        """`vectors` transposed, as far as a search reaches."""
        order = np.argsort(-self.vectors.values[:, 0], kind="stable")
        whole = SparseRows.of(
            self.vectors.columns[order], self.vectors.rows[order], self.vectors.values[order], self._width
        )
        sizes = np.minimum(np.diff(whole.starts), SEARCHED)
        kept = ranges(whole.starts[:-1], whole.starts[:-1] + sizes)
        return SparseRows(starts_of(sizes), whole.columns[kept], whole.values[kept])
