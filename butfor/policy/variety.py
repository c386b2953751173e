"""The rule `variety`, which holds an item back for being like those above it in its list.

A list is filled one place at a time, with the candidate that has the highest

    merit × (1 + its resemblances to the items above it) ** −power,        power = variety / (1 − variety)

Two items resemble each other from 0 to 1: as far as their words and attributes are alike, and by SAME_KIND at the least
if the model of caused sales has them as alternatives. So at a variety of 0.5 a second white milk needs twice the merit
to keep its place, and a third three times. At 1, anything different comes first.

The functions here are for the compiled loop in `filling.py`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Ints
from butfor.caused.features import CatalogueKinds, kind_in_model
from butfor.compiled import Int32Vector, Record
from butfor.ids import UNKNOWN
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import SparseRows

DEFAULT_VARIETY = 0.2  # benchmarks/quality.md has how it was chosen
SAME_KIND = 0.25
COSINE_POWER = 4  # so that sharing a colour counts for little beside sharing most words
HIGHEST_POWER = 50.0  # at a variety of 1

_NO_KINDS = np.zeros(0, np.int32)


@dataclass(frozen=True, eq=False)
class Resemblance(Record):
    """What one model version knows of how far the items of one catalogue are alike."""

    vectors: SparseRows  # the TF-IDF vectors of their words and attributes
    term_count: int
    row_of_item: Int32Vector  # in the vectors
    row_of_index: Int32Vector  # in the model
    kind_of: Int32Vector  # by the model's row; empty if it knows no kinds

    @classmethod
    def of(cls, content: ContentVectors, kinds: CatalogueKinds | None) -> Self:
        """Return the resemblance of a catalogue's items by their content, and by their kinds if there are any."""
        return cls(
            content.vectors,
            content.term_count,
            row_of_item=content.row_of_item,
            row_of_index=kinds.row_of_index if kinds else _NO_KINDS,
            kind_of=kinds.tables.kind_of if kinds else _NO_KINDS,
        )


def held_back(merit: float, resemblances: float, variety: float) -> float:
    """Return a merit once it is held back for the sum of its item's resemblances to those above it."""
    if not resemblances:
        return merit
    penalty: float = (1 + resemblances) ** min(variety / max(1 - variety, 1e-9), HIGHEST_POWER)
    return merit / penalty if merit > 0 else merit * penalty


def resemblance_to(traits: Resemblance, items: Ints, place: int, first: int, end: int, cell_of_term: Ints) -> float:
    """Return the sum of the resemblances of the item at one place of a list to those from `first` up to `end`.

    `cell_of_term` is room for a sparse set, as in `butfor/organic/kernels.py`.
    """
    vectors = traits.vectors
    first_cell = vectors.starts[traits.row_of_item[items[place]]]
    end_cell = vectors.starts[traits.row_of_item[items[place]] + 1]
    for cell in range(first_cell, end_cell):
        cell_of_term[vectors.columns[cell]] = cell
    kind = kind_in_model(traits.row_of_index, traits.kind_of, items[place])
    total = 0.0
    for other in range(first, end):
        cosine = 0.0
        other_row = traits.row_of_item[items[other]]
        for other_cell in range(vectors.starts[other_row], vectors.starts[other_row + 1]):
            term = vectors.columns[other_cell]
            cell = cell_of_term[term]
            if first_cell <= cell < end_cell and vectors.columns[cell] == term:
                cosine += vectors.values[cell, 0] * vectors.values[other_cell, 0]
        is_same_kind = kind != UNKNOWN and kind == kind_in_model(traits.row_of_index, traits.kind_of, items[other])
        total += max(cosine**COSINE_POWER, SAME_KIND * is_same_kind)
    return total
