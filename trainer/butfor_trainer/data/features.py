"""Attributes as numbers for training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from butfor.arrays import Bools, Floats
from butfor.catalogue.attributes import Attributes
from butfor.model.vocabulary import Vocabulary, tokenise

MAX_TOKENS = 2048
MAX_WIDTH = 40
BINS = 6
ENCODER_RIDGE = 2.0


@dataclass(frozen=True, eq=False)
class Features:
    """Which attribute values each user, or each item, has. It is false if there are none."""

    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    matrix: Any = None  # sparse, ids by tokens, with a last, empty row for the unknown id

    @classmethod
    def of(cls, attributes: Attributes, size: int) -> Self:
        """For `size` ids. It keeps the commonest values that at least two of them share."""
        bins = _bins(attributes)
        tokens, counts = np.unique(tokenise(attributes, bins)[1], return_counts=True)
        common = np.argsort(-counts, kind="stable")[:MAX_TOKENS]
        vocabulary = Vocabulary(np.sort(tokens[common][counts[common] > 1]), bins)
        if not len(vocabulary.tokens):
            return cls()
        rows, columns = vocabulary.features(attributes)
        shape = size + 1, len(vocabulary.tokens)
        ones = np.ones(len(rows), np.float32)
        return cls(vocabulary, sparse.csr_array((ones, (rows, columns)), shape))

    def __bool__(self) -> bool:
        return self.matrix is not None

    @cached_property
    def described(self) -> Bools:
        """Which ids have any."""
        return cast(Bools, np.diff(self.matrix.indptr) > 0)

    @cached_property
    def dense(self) -> Floats:
        """[ids + 1, width]: centred, and cut to the leading principal components. Zero for an id with none."""
        rows = self.matrix[self.described].astype(np.float64)
        mean = rows.mean(axis=0)
        covariance = (rows.T @ rows).toarray() / rows.shape[0] - np.outer(mean, mean)
        variances, axes = np.linalg.eigh(covariance)
        axes = axes[:, variances > 1e-8][:, -MAX_WIDTH:]
        dense = self.matrix @ axes.astype(np.float32) - (mean @ axes).astype(np.float32)
        return np.where(self.described[:, None], dense, 0)

    def encoder(self, vectors: Floats, taught: Bools) -> Floats | None:
        """A ridge regression from tokens to the vectors of the `taught` ids, intercept last."""
        if not self or not (taught := taught & self.described).any():
            return None
        design = sparse.hstack([self.matrix[taught], np.ones((taught.sum(), 1))], format="csr")
        ridge = np.diag(np.append(np.full(self.matrix.shape[1], ENCODER_RIDGE), 0))
        moments = design.astype(np.float32).T @ vectors[taught]
        return np.linalg.solve((design.T @ design).toarray() + ridge, moments).astype(np.float32)


def _bins(attributes: Attributes) -> Mapping[str, list[float]]:
    bins = {}
    for name, column in attributes.items():
        numbers = column.numbers
        numbers = numbers[~np.isnan(numbers)]
        if len(np.unique(numbers)) > BINS:
            bins[name] = np.unique(np.quantile(numbers, np.arange(1, BINS) / BINS)).tolist()
    return bins
