"""The attribute values that a model has learned, and how they place an item or user it has not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from butfor.arrays import Floats, Ints
from butfor.catalogue.attributes import Attributes
from butfor.ids import hashes


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The hashed attribute values, or tokens, of one side of a model, and the bins of its numeric attributes."""

    tokens: NDArray[np.uint64] = field(default_factory=lambda: hashes([]))  # sorted
    bins: Mapping[str, list[float]] = field(default_factory=dict)

    def features(self, attributes: Attributes) -> tuple[Ints, Ints]:
        """The rows and columns of the ones in a matrix of rows by tokens."""
        rows, tokens = tokenise(attributes, self.bins)
        known = np.isin(tokens, self.tokens)
        return rows[known], self.tokens.searchsorted(tokens[known])

    def encode(self, attributes: Attributes, rows: Ints, encoder: Floats | None, prior: Floats) -> Floats:
        """A vector for each of these rows, which are in order: the sum of its tokens' vectors and
        the encoder's last, or the prior where none of its tokens is known."""
        vectors = np.tile(prior, (len(rows), 1))
        if encoder is not None and len(rows):
            wanted = {name: column.of(rows) for name, column in attributes.items()}
            having, columns = self.features(wanted)
            places = rows.searchsorted(having)
            vectors[places] = encoder[-1]
            np.add.at(vectors, places, encoder[columns])
        return vectors


def tokenise(attributes: Attributes, bins: Mapping[str, list[float]]) -> tuple[Ints, NDArray[np.uint64]]:
    """The row and the token of every attribute value. A number gives its bin as well."""
    rows: list[Ints] = [np.zeros(0, np.int32)]
    tokens = [hashes([])]
    for name, column in attributes.items():
        rows.append(column.rows)
        tokens.append(column.tokens)
        if name in bins:
            numbers = column.numbers
            numeric = ~np.isnan(numbers)
            names = hashes(f"{name} in bin {n}" for n in range(len(bins[name]) + 1))
            rows.append(column.rows[numeric])
            tokens.append(names[np.searchsorted(bins[name], numbers[numeric])])
    return np.concatenate(rows), np.concatenate(tokens)
