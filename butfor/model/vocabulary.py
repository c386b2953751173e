"""The attribute values that a model has learned, from which it derives a vector for a new item or user."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from butfor.arrays import Floats, Ints
from butfor.catalogue.attributes import AttributeColumns
from butfor.ids import hashes


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The tokens that a model knows for its users or for its items, and the bins of their numeric attributes.

    A token is the hash of an attribute's name and value.
    """

    tokens: NDArray[np.uint64] = field(default_factory=lambda: hashes([]))  # sorted
    bins: Mapping[str, list[float]] = field(default_factory=dict)  # the edges, by the attribute's name

    def features(self, attributes: AttributeColumns) -> tuple[Ints, Ints]:
        """One-hot encode attributes, and return the row and the column of every 1 in the matrix.

        The matrix has a row for each user or item, and a column for each known token, which is the hash of an
        attribute's name and value. Unknown tokens are left out.
        """
        rows, tokens = tokenise(attributes, self.bins)
        known = np.isin(tokens, self.tokens)
        return rows[known], self.tokens.searchsorted(tokens[known])

    def encode(self, attributes: AttributeColumns, rows: Ints, encoder: Floats | None, prior: Floats) -> Floats:
        """Derive a vector from the attributes of each of the given users or items, whose `rows` must be sorted.

        `encoder` is [tokens + 1, width]: a vector for each token (a hashed attribute value), and lastly an intercept. A
        row's vector is the sum of its tokens' vectors and the intercept. It is the default vector `prior` if none of
        its tokens is known, or if there is no encoder.
        """
        vectors = np.tile(prior, (len(rows), 1))
        if encoder is not None and len(rows):
            wanted = {name: attribute.of(rows) for name, attribute in attributes.items()}
            token_rows, token_columns = self.features(wanted)
            positions = rows.searchsorted(token_rows)
            vectors[positions] = encoder[-1]
            np.add.at(vectors, positions, encoder[token_columns])
        return vectors


def tokenise(attributes: AttributeColumns, bins: Mapping[str, list[float]]) -> tuple[Ints, NDArray[np.uint64]]:
    """Return the row and the token of every attribute value, as two arrays of one length.

    A token is the hash of an attribute's name and value, and the row is that of the user or item which has it. A number
    gives a second token, for the bin that it falls in, if `bins` has edges for its attribute.
    """
    rows: list[Ints] = [np.zeros(0, np.int32)]
    tokens = [hashes([])]
    for name, attribute in attributes.items():
        rows.append(attribute.rows)
        tokens.append(attribute.tokens)
        if name in bins:
            edges = bins[name]
            numbers = attribute.numbers
            is_number = ~np.isnan(numbers)
            bin_tokens = hashes(f"{name} in bin {number}" for number in range(len(edges) + 1))
            rows.append(attribute.rows[is_number])
            tokens.append(bin_tokens[np.searchsorted(edges, numbers[is_number])])
    return np.concatenate(rows), np.concatenate(tokens)
