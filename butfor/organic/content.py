"""Content similarity: the cosine between TF-IDF vectors of the items' words and attributes.

Counting the terms of a million items takes seconds. So in a large catalogue an item that is new or has changed gets its
vector by the terms' *counts* as they last were, in which a term that nobody had counts as one item's. The service
counts again in the background, and no more than MOST_UNCOUNTED of the items ever wait for that.
"""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from butfor.arrays import Bools, Floats, Ints, mask_of, starts_of
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.stamps import Stamp
from butfor.growing import appended, numbered
from butfor.ids import UNKNOWN, hashes
from butfor.organic import kernels
from butfor.organic.sparse import SparseRows

SEARCHED_PER_TERM = 500  # a search visits at most this many items of each term: those in which it weighs most

ALWAYS_COUNTED = 5000  # the terms of up to so many items are counted again at every change
MOST_UNCOUNTED = 0.05  # changes since the terms were counted, as a share of the items


class TermIndex(NamedTuple):
    """An inverted index of some items: for each term, those in which it weighs most, heaviest first."""

    counted: SparseRows  # of the items as they were when the terms were counted
    recent: SparseRows | None  # of those that are new or have changed since, if any are
    count_stamp: Stamp  # of the attributes that were counted


class ContentVectors:
    """The TF-IDF vectors of one catalogue's items.

    An item's terms are the values of its attributes, and the words of those attributes that are text. The vectors are
    no part of a model, so an item has one from the moment that it is listed. The object is falsy if no two items share
    a term.

    Attributes:
        vectors: A row for each item as it was counted, and then one for each later change of an item.
        row_of_item: Each item's row in `vectors`, as int32, and lastly UNKNOWN. It is the item's index until `over`.
        term_count: How many terms are shared, and so have a column. One that only one item has links it to no other.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self._item_count = len(catalogue.ids)
        self._counted_items = self._item_count
        self._attributes_stamp = catalogue.stamps.attributes
        self._count_stamp = self._attributes_stamp

        items, tokens = _items_and_tokens(catalogue)
        self._tokens, places, counts = np.unique(tokens, return_inverse=True, return_counts=True)
        self._counts = np.append(counts, 1).astype(np.int32)  # by the token's place; the last is for any later one
        self.term_count = 0
        # By the token's place: the number of its term if it is shared, and else the complement of its one item's index.
        self._terms = np.full(len(counts), UNKNOWN, np.int32)
        self._number_terms(items, places, is_shared=counts[places] > 1)
        self.vectors = self._unit_vectors(items, places, height=self._item_count)
        self.row_of_item = np.append(np.arange(self._item_count, dtype=np.int32), np.int32(UNKNOWN))
        self._recent_items = np.zeros(0, np.int32)  # sorted

    def __bool__(self) -> bool:
        return len(self.vectors.columns) > 0

    @property
    def uncounted_share(self) -> float:
        """How many vectors have been worked out since the terms were counted, as a share of the items."""
        return (len(self.vectors) - self._counted_items) / max(self._counted_items, 1)

    def describes(self, catalogue: Catalogue) -> bool:
        """Return whether these vectors are valid for the given catalogue, as they are after a mere change of stock."""
        return catalogue.stamps.attributes == self._attributes_stamp

    def has_counts_of(self, other: "ContentVectors") -> bool:
        """Return whether these vectors and `other` weigh their terms by the same counts.

        If they do, an item that has not changed has the same vector in both.
        """
        return self._count_stamp == other._count_stamp

    def over(self, catalogue: Catalogue) -> "ContentVectors":
        """Return the vectors for another revision of the catalogue, which share all that its changes leave alone."""
        if self.describes(catalogue):
            return self
        described = catalogue.stamps.described_since(self._attributes_stamp)
        if described is None or self._counted_items <= ALWAYS_COUNTED:
            return ContentVectors(catalogue)
        if len(described) > MOST_UNCOUNTED * self._counted_items:
            return ContentVectors(catalogue)
        extended = copy(self)
        extended._take_up(catalogue, described)
        return extended if extended.uncounted_share <= MOST_UNCOUNTED else ContentVectors(catalogue)

    def prepare(self) -> None:
        """Build the inverted index now, so that neither a request nor the first new item waits for it."""
        _ = self.items_by_term

    def likeness(self, histories: SparseRows, candidates: Ints) -> Floats:
        """Return the weighted sum of each candidate's cosines with the items of a history.

        `histories` has a row of weighted items for each history, and `candidates` is [histories, places] of item
        indices. Each item of a history may have several weights, called channels, and the result is
        [histories, places, channels].
        """
        return kernels.dots(histories, self.vectors, self.row_of_item, candidates, self.term_count)

    def alike(self, histories: SparseRows, index: TermIndex | None = None) -> SparseRows:
        """Search for the items that share a term with each history, and return their weighted cosines with its items.

        The result has a row for each history and a column for each item found. It is approximate, since a term leads
        to at most SEARCHED_PER_TERM items, and as many recent ones. To search only some items, pass their `index_of`.
        """
        index = index or self._whole_index
        history_vectors = self._summed(histories)
        found = history_vectors.times(index.counted, self._item_count)
        if len(self._recent_items):
            is_current = self.row_of_item.take(found.columns) == found.columns
            found = replace(found, columns=np.where(is_current, found.columns, np.int32(UNKNOWN)))
        return found if index.recent is None else found.beside(history_vectors.times(index.recent, self._item_count))

    @cached_property
    def items_by_term(self) -> SparseRows:
        """The inverted index of all the items, as they were when the terms were counted."""
        return self.inverted_index(np.ones(self._counted_items, bool))

    def count_terms_of(self, indices: Ints) -> int:
        """Return how many terms these items have in all."""
        rows = self.row_of_item[indices]
        return int((self.vectors.starts[rows + 1] - self.vectors.starts[rows]).sum())

    def index_of(self, searched: Bools, earlier: TermIndex | None = None) -> TermIndex:
        """Build an inverted index of the items that the mask `searched` marks.

        An `earlier` index saves work, if its mask agreed with this one on the items whose terms were counted.
        """
        if earlier and earlier.count_stamp == self._count_stamp:
            counted = earlier.counted
        else:
            counted = self.items_by_term if searched[: self._counted_items].all() else self.inverted_index(searched)
        recent_items = self._recent_items[searched[self._recent_items]]
        recent = self._inverted(recent_items, self.row_of_item[recent_items]) if len(recent_items) else None
        return TermIndex(counted, recent, self._count_stamp)

    def inverted_index(self, searched: Bools) -> SparseRows:
        """Return, for each term, the counted items in which it weighs most among those that a mask marks."""
        items = np.flatnonzero(searched[: self._counted_items]).astype(np.int32)
        return self._inverted(items, rows=items)

    @cached_property
    def _whole_index(self) -> TermIndex:
        return self.index_of(np.ones(self._item_count, bool))

    def _summed(self, histories: SparseRows) -> SparseRows:
        """Return one TF-IDF vector for each history, which is the sum of its items' vectors times their weights."""
        return histories.renumbered(self.row_of_item).times(self.vectors, self.term_count)

    def _inverted(self, items: Ints, rows: Ints) -> SparseRows:
        """Build a matrix of terms by items, with the SEARCHED_PER_TERM of the `items` in which each term weighs most.

        `rows` has the row of each of those items in `vectors`.
        """
        vectors = self.vectors.taken(rows)
        order = _stable_order(~vectors.values[:, 0].view(np.uint32))  # a positive number's bits order as it does
        order = order[_stable_order(vectors.columns[order])]
        starts = starts_of(np.bincount(vectors.columns, minlength=self.term_count))
        whole = SparseRows(starts, items.repeat(np.diff(vectors.starts))[order], vectors.values[order])
        return whole.truncated(SEARCHED_PER_TERM)

    def _take_up(self, catalogue: Catalogue, described: Ints) -> None:
        """Update these vectors in place for a later catalogue, in which the `described` items are new or have changed.

        An older item gets a new vector too if a term that only it had is now shared with one of them.
        """
        _, tokens = _items_and_tokens(catalogue, described)
        self._tokens, places = numbered(self._tokens, tokens)
        known_terms = self._terms[places[places < len(self._terms)]]
        changed = np.union1d(described, ~known_terms[known_terms < 0])

        items, tokens = _items_and_tokens(catalogue, changed)
        self._tokens, places = numbered(self._tokens, tokens)
        self._terms = np.pad(self._terms, (0, len(self._tokens) - len(self._terms)), constant_values=UNKNOWN)
        _, distinct_places, counts = np.unique(places, return_inverse=True, return_counts=True)
        was_lone = self._terms[places] < 0
        self._number_terms(items[was_lone], places[was_lone], is_shared=counts[distinct_places][was_lone] > 1)

        old = self.vectors
        new = self._unit_vectors(changed.searchsorted(items), places, height=len(changed))
        self.vectors = SparseRows(
            starts=appended(old.starts, old.starts[-1] + new.starts[1:]),
            columns=appended(old.columns, new.columns),
            values=appended(old.values, new.values),
        )
        added = len(catalogue.ids) - self._item_count
        self.row_of_item = np.pad(self.row_of_item, (0, added), constant_values=UNKNOWN)
        self.row_of_item[changed] = len(old) + np.arange(len(changed))
        self._recent_items = np.union1d(self._recent_items, changed)
        self._item_count = len(catalogue.ids)
        self._attributes_stamp = catalogue.stamps.attributes
        vars(self).pop("_whole_index", None)

    def _number_terms(self, items: Ints, places: Ints, *, is_shared: Bools) -> None:
        """Give a term's number to each token that items now share, and record the one item that has each other token.

        The three arrays describe every occurrence of the tokens that have no number yet: the item, the token's place
        in `_tokens`, and whether another item has the token too.
        """
        self._terms[places[~is_shared]] = ~items[~is_shared]
        shared_places = np.flatnonzero(mask_of(places[is_shared], len(self._terms)))
        self._terms[shared_places] = self.term_count + np.arange(len(shared_places))
        self.term_count += len(shared_places)

    def _unit_vectors(self, rows: Ints, places: Ints, *, height: int) -> SparseRows:
        """Build a matrix of `height` TF-IDF vectors, which have unit length before their unshared terms are dropped.

        For every occurrence of a term, `rows` has the vector that it belongs to, and `places` its place in `_tokens`.
        """
        weights = np.log1p(self._counted_items / self._counts.take(places, mode="clip"))
        lengths = np.sqrt(np.bincount(rows, weights**2, height))
        terms = self._terms[places]
        shared = terms >= 0
        return SparseRows.of(rows[shared], terms[shared], weights[shared] / lengths[rows[shared]], height=height)


def content_vectors_for(catalogue: Catalogue, earlier: ContentVectors | None = None) -> ContentVectors:
    """Return a catalogue's content vectors, reusing as much of any `earlier` ones as still holds."""
    return ContentVectors(catalogue) if earlier is None else earlier.over(catalogue)


def _items_and_tokens(catalogue: Catalogue, indices: Ints | None = None) -> tuple[Ints, Ints]:
    """Return the item's index and the term's hash for every occurrence of a term in these ascending items, or all."""
    items: list[Ints] = [np.zeros(0, np.int32)]
    tokens = [hashes([])]
    for columns in catalogue.attributes, catalogue.words:
        for whole in columns.values():
            column = whole if indices is None else whole.of(indices)
            items.append(column.rows)
            # A value that is one word counts as two terms, a value and a word. Inverted hashes keep the words apart.
            tokens.append(~column.tokens if columns is catalogue.words else column.tokens)
    return np.concatenate(items), np.concatenate(tokens)


def _stable_order(keys: Ints) -> Ints:
    """Return `keys.argsort(stable=True)` for numbers from 0 below 2³², by a plain sort, which is far quicker."""
    packed = keys.astype(np.uint64) << 32 | np.arange(len(keys), dtype=np.uint64)
    packed.sort()
    return packed.astype(np.uint32)
