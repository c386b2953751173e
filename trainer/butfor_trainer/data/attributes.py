"""The attributes of users or of items, as numbers that training can use.

A *token* is one value of one attribute, such as a brand, or one bin of a numeric attribute, such as a range of prices.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from butfor.arrays import Bools, Floats
from butfor.catalogue.attributes import AttributeColumns
from butfor.model.vocabulary import Vocabulary, tokenise

MAX_TOKENS = 2048
MAX_WIDTH = 40  # principal components
MIN_VARIANCE = 1e-8  # of a principal component; one with less is rounding error
BINS = 6  # for a numeric attribute that has more distinct values than this
ENCODER_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class AttributeMatrix:
    """Which tokens each user, or each item, has.

    A token is one value of an attribute, or one bin of a numeric one. The matrix is false if there are no tokens at
    all.
    """

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    matrix: Any = None  # sparse [ids + 1, tokens]; the last row, for the unknown id, is empty

    @classmethod
    def from_attributes(cls, attributes: AttributeColumns, id_count: int) -> Self:
        """Build the matrix for `id_count` ids, keeping the commonest attribute values that at least two ids share."""
        bins = _bin_edges(attributes)
        tokens, counts = np.unique(tokenise(attributes, bins)[1], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:MAX_TOKENS]
        shared = tokens[commonest][counts[commonest] > 1]
        if not len(shared):
            return cls()
        vocabulary = Vocabulary(np.sort(shared), bins)
        rows, columns = vocabulary.features(attributes)
        ones = np.ones(len(rows), np.float32)
        return cls(vocabulary, sparse.csr_array((ones, (rows, columns)), shape=(id_count + 1, len(shared))))

    def __bool__(self) -> bool:
        return self.matrix is not None

    @cached_property
    def described(self) -> Bools:
        """A mask of the ids that have at least one of the vocabulary's attribute values."""
        return cast(Bools, np.diff(self.matrix.indptr) > 0)

    @cached_property
    def dense(self) -> Floats:
        """Each id's attributes, centred and projected on their leading principal components: [ids + 1, ≤ MAX_WIDTH].

        An id that has none of the vocabulary's attribute values gets zeros.
        """
        rows = self.matrix[self.described].astype(np.float64)
        mean = rows.mean(axis=0)
        covariance = (rows.T @ rows).toarray() / rows.shape[0] - np.outer(mean, mean)
        variances, axes = np.linalg.eigh(covariance)
        axes = axes[:, variances > MIN_VARIANCE][:, -MAX_WIDTH:]
        projected = self.matrix @ axes.astype(np.float32) - (mean @ axes).astype(np.float32)
        return np.where(self.described[:, None], projected, 0)

    def fit_encoder(self, vectors: Floats, trained: Bools) -> Floats | None:
        """Fit a ridge regression that predicts an id's vector from its tokens, on the ids that `trained` marks.

        A token is one value of an attribute, or one bin of a numeric one. `vectors` is [ids + 1, width]. The result is
        [tokens + 1, width], whose last row is the unpenalised intercept. The result is None if no trained id has a
        token.
        """
        if not self:
            return None
        examples = trained & self.described
        if not examples.any():
            return None
        design = sparse.hstack([self.matrix[examples], np.ones((examples.sum(), 1))], format="csr")
        ridge = np.diag(np.append(np.full(self.matrix.shape[1], ENCODER_RIDGE), 0))
        moments = design.astype(np.float32).T @ vectors[examples]
        return np.linalg.solve((design.T @ design).toarray() + ridge, moments).astype(np.float32)


def _bin_edges(attributes: AttributeColumns) -> Mapping[str, list[float]]:
    """Return the edges of equally full bins, for each attribute that has more than BINS distinct numbers."""
    edges = {}
    for name, column in attributes.items():
        numbers = column.numbers
        numbers = numbers[~np.isnan(numbers)]
        if len(np.unique(numbers)) > BINS:
            edges[name] = np.unique(np.quantile(numbers, np.arange(1, BINS) / BINS)).tolist()
    return edges
