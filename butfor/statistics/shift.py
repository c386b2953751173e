"""Testing whether two samples of vectors differ, by how much, and in which direction.

The measure is the sliced Wasserstein distance, in the four variants of `wasserstein.py`. PAC-SW's own bound has
constants that nobody can evaluate. So the alarm is a permutation test, on the half of the rows that the slices were not
learned on.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from butfor.arrays import Bools, Floats, Ints
from butfor.errors import ButforError
from butfor.statistics import wasserstein

ALPHA = 0.05
FEWEST_CLUSTERS = 20  # independent rows, or users, on each side
MOST_ROWS = 10_000  # on each side
PERMUTATIONS = 199
UNIFORM_SLICES = 256
PAC_SLICES = 64
_TIE_TOLERANCE = 1e-9  # a permutation whose cost is within this share of the observed one counts as a tie


@dataclass(frozen=True)
class Sample:
    """A sample of vectors, each of which belongs to a cluster, such as its user."""

    rows: Floats  # [rows, width]
    clusters: Ints  # rows of one cluster may depend on each other; no cluster is in both samples of a test

    def __getitem__(self, positions: Ints | slice) -> Self:
        return type(self)(self.rows[positions], self.clusters[positions])

    @property
    def cluster_count(self) -> int:
        """The number of different clusters in the sample."""
        return len(np.unique(self.clusters))

    def halves(self, rng: Generator) -> tuple[Self, Self]:
        """Split the sample at random into two, each with half of the clusters, and no cluster divided."""
        distinct = rng.permutation(np.unique(self.clusters))
        in_first = np.isin(self.clusters, distinct[: len(distinct) // 2])
        return self[np.flatnonzero(in_first)], self[np.flatnonzero(~in_first)]


@dataclass(frozen=True)
class Shift:
    """The four sliced Wasserstein distances between two samples, and the permutation test's verdict."""

    # These four are measured on the held-out half.
    sw: float
    max_sw: float
    dsw: float
    pac_sw: float
    training: dict[str, float]  # the three learned distances, on the half that they were learned on
    kl: float  # of PAC-SW's distribution of slices ρ, from the uniform one
    kl_penalty: float  # KL/λ, in the units of a squared distance
    p_value: float
    drifted: bool
    size: float  # PAC-SW beyond what chance gives, in standard deviations along the slices
    direction: Floats  # ρ's mean, pointing from the first sample to the second


def as_independent_samples(x: Floats, y: Floats) -> tuple[Sample, Sample]:
    """Turn two arrays of vectors, [rows, width], into samples in which every row is independent of the others.

    Raises ButforError unless both are tables of finite numbers with the same width.
    """
    for name, rows in ("first", x), ("second", y):
        if rows.ndim != 2 or not rows.shape[1] or rows.dtype.kind not in "fiub":
            raise ButforError(
                f"the {name} array must be numbers, a vector to a row, and is {rows.dtype} of shape {rows.shape}"
            )
        is_finite = np.isfinite(rows).all(axis=1)
        if not is_finite.all():
            raise ButforError(f"the {name} array has NaN or infinity in row {is_finite.argmin()}, counting from 0")
    if x.shape[1] != y.shape[1]:
        raise ButforError(f"the arrays must be equally wide, and have {x.shape[1]} and {y.shape[1]} columns")
    return Sample(x, np.arange(len(x))), Sample(y, len(x) + np.arange(len(y)))


def shift(a: Sample, b: Sample, rng: Generator) -> Shift:
    """Measure the sliced Wasserstein distances between two samples, and test whether the samples differ.

    The slices, or directions of projection, are learned on half of each sample, and the other half is measured and
    tested. Raises ButforError if either sample has too few clusters, such as users.
    """
    a, b = _subsampled(a, b, rng)
    learning_a, test_a = a.halves(rng)
    learning_b, test_b = b.halves(rng)
    x = learning_a.rows
    y = learning_b.rows

    lambda_ = _choose_lambda(learning_a, learning_b, rng)
    rho = wasserstein.pac_distribution(x, y, lambda_, rng=rng)
    learned_slices = {
        "max_sw": wasserstein.max_slice(x, y),
        "dsw": wasserstein.distributional_slices(x, y, rng),
        "pac_sw": rho.slices(PAC_SLICES, rng),
    }
    all_slices = {"sw": wasserstein.uniform_slices(x.shape[1], UNIFORM_SLICES, rng), **learned_slices}

    p_value, size = permutation_test(test_a, test_b, learned_slices["pac_sw"], rng=rng)
    points_towards_b = (y.mean(axis=0) - x.mean(axis=0)) @ rho.mean >= 0
    return Shift(
        **{name: wasserstein.sliced(test_a.rows, test_b.rows, slices) for name, slices in all_slices.items()},
        training={name: wasserstein.sliced(x, y, slices) for name, slices in learned_slices.items()},
        kl=rho.kl,
        kl_penalty=rho.kl / lambda_,
        p_value=p_value,
        drifted=p_value <= ALPHA,
        size=size,
        direction=rho.mean if points_towards_b else -rho.mean,
    )


def permutation_test(a: Sample, b: Sample, slices: Floats, rng: Generator) -> tuple[float, float]:
    """Test the samples' sliced distance against chance, by dealing their whole clusters to the two sides anew.

    `slices` is [count, width] of unit directions. Return the p-value, and the size of the distance beyond what chance
    gives, in standard deviations along the slices.
    """
    projections = slices @ np.concatenate([a.rows, b.rows]).T  # [slices, rows of both]
    order = projections.argsort()
    projections = np.take_along_axis(projections, order, axis=1)  # sorted once, for every deal
    _, clusters = np.unique(np.concatenate([a.clusters, b.clusters]), return_inverse=True)
    cluster_is_in_a = np.bincount(clusters[: len(a.rows)], minlength=clusters.max() + 1) > 0
    cluster_of_projection = clusters[order].ravel()

    def squared_distance(cluster_is_in_first: Bools) -> float:
        is_in_first = cluster_is_in_first[cluster_of_projection]
        first = np.compress(is_in_first, projections).reshape(len(slices), -1)
        second = np.compress(~is_in_first, projections).reshape(len(slices), -1)
        return float(wasserstein.sorted_costs(first, second).mean())

    observed = squared_distance(cluster_is_in_a)
    by_chance = np.array([squared_distance(rng.permutation(cluster_is_in_a)) for _ in range(PERMUTATIONS)])
    as_large = int((by_chance >= observed * (1 - _TIE_TOLERANCE)).sum())
    p_value = (1 + as_large) / (1 + PERMUTATIONS)
    variance = projections.var(axis=1).mean() or 1
    return p_value, math.sqrt(max(observed - by_chance.mean(), 0) / variance)


def _subsampled(a: Sample, b: Sample, rng: Generator) -> tuple[Sample, Sample]:
    """Draw at most MOST_ROWS of each sample, in double precision, or raise ButforError if too few clusters are left."""
    size = MOST_ROWS
    if a.cluster_count < len(a.rows) or b.cluster_count < len(b.rows):
        # Clusters are exchangeable only if they are of like sizes on both sides.
        size = min(MOST_ROWS, len(a.rows), len(b.rows))
    a = a[rng.permutation(len(a.rows))[:size]]
    b = b[rng.permutation(len(b.rows))[:size]]
    fewest = min(a.cluster_count, b.cluster_count)
    if fewest < FEWEST_CLUSTERS:
        raise ButforError(f"too few rows: each side needs {FEWEST_CLUSTERS} independent ones, and one has {fewest}")
    return Sample(a.rows.astype(np.float64), a.clusters), Sample(b.rows.astype(np.float64), b.clusters)


def _choose_lambda(a: Sample, b: Sample, rng: Generator) -> float:
    """Choose PAC-SW's λ by a further split of the learning half. The authors' √n leaves ρ uniform on a small shift."""
    learning_a, check_a = a.halves(rng)
    learning_b, check_b = b.halves(rng)
    n = min(len(a.rows), len(b.rows))
    variance = float(a.rows.var(axis=0).mean() + b.rows.var(axis=0).mean()) / 2

    def held_out_distance(lambda_: float) -> float:
        rho = wasserstein.pac_distribution(learning_a.rows, learning_b.rows, lambda_, rng=rng)
        return wasserstein.sliced(check_a.rows, check_b.rows, rho.slices(PAC_SLICES, rng))

    candidates = [scale / (variance or 1) for scale in (math.sqrt(n), n, 10 * n)]
    return max(candidates, key=held_out_distance)
