"""Whether two samples of vectors differ, by how much, and in which direction.

PAC-SW's bound has constants that nobody can evaluate, so the alarm is a permutation test, on the
half of the rows that the slices were not learned on.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from butfor.arrays import Floats, Ints
from butfor.errors import ButforError
from butfor.statistics import wasserstein as sw

ALPHA = 0.05
FEWEST = 20  # independent rows, or users, on each side
MOST_ROWS = 10_000  # on each side
PERMUTATIONS = 199
UNIFORM_SLICES = 256
PAC_SLICES = 64


@dataclass(frozen=True)
class Sample:
    """Vectors [rows, width], each of which belongs to a cluster, such as its user."""

    rows: Floats
    clusters: Ints  # rows of one cluster may depend on each other; no cluster is in both samples

    def __getitem__(self, kept: Ints | slice) -> Self:
        return type(self)(self.rows[kept], self.clusters[kept])

    def halves(self, rng: Generator) -> tuple[Self, Self]:
        """A random split that keeps clusters whole."""
        distinct = rng.permutation(np.unique(self.clusters))
        first = np.isin(self.clusters, distinct[: len(distinct) // 2])
        return self[np.flatnonzero(first)], self[np.flatnonzero(~first)]


@dataclass(frozen=True)
class Shift:
    """The four sliced distances between two samples, and the test's verdict."""

    sw: float  # this and the next three are on the held-out half
    max_sw: float
    dsw: float
    pac_sw: float
    training: dict[str, float]  # the learned distances on the half that taught them
    kl: float
    kl_penalty: float  # KL/λ, in the units of a squared distance
    p_value: float
    drifted: bool
    size: float  # PAC-SW beyond what chance gives, in standard deviations along the slices
    direction: Floats  # ρ's mean, pointing from the first sample to the second


def independent(x: Floats, y: Floats) -> tuple[Sample, Sample]:
    """Two arrays, checked, as samples in which each row is a cluster of its own."""
    for name, rows in ("first", x), ("second", y):
        if rows.ndim != 2 or not rows.shape[1] or rows.dtype.kind not in "fiub":
            raise ButforError(
                f"the {name} array must be numbers, a vector to a row, and is {rows.dtype} of shape {rows.shape}"
            )
        if not (finite := np.isfinite(rows).all(axis=1)).all():
            raise ButforError(f"the {name} array has NaN or infinity in row {finite.argmin()}, counting from 0")
    if x.shape[1] != y.shape[1]:
        raise ButforError(f"the arrays must be equally wide, and have {x.shape[1]} and {y.shape[1]} columns")
    return Sample(x, np.arange(len(x))), Sample(y, len(x) + np.arange(len(y)))


def shift(a: Sample, b: Sample, rng: Generator) -> Shift:
    """Learn slices on half of each sample, and measure and test on the other half."""
    clustered = any(len(np.unique(each.clusters)) < len(each.rows) for each in (a, b))
    # Clusters are exchangeable only if they are of like sizes on both sides.
    most = min(MOST_ROWS, len(a.rows), len(b.rows)) if clustered else MOST_ROWS
    a, b = (each[rng.permutation(len(each.rows))[:most]] for each in (a, b))
    if (fewest := min(len(np.unique(each.clusters)) for each in (a, b))) < FEWEST:
        raise ButforError(f"too few rows: each side needs {FEWEST} independent ones, and one has {fewest}")
    a, b = (Sample(each.rows.astype(np.float64), each.clusters) for each in (a, b))
    (learn_a, test_a), (learn_b, test_b) = a.halves(rng), b.halves(rng)

    x, y = learn_a.rows, learn_b.rows
    lambda_ = _choose_lambda(learn_a, learn_b, rng)
    rho = sw.pac_distribution(x, y, lambda_, rng)
    learned = {
        "max_sw": sw.max_slice(x, y),
        "dsw": sw.distributional_slices(x, y, rng),
        "pac_sw": rho.slices(PAC_SLICES, rng),
    }
    slices = {"sw": sw.uniform_slices(x.shape[1], UNIFORM_SLICES, rng), **learned}
    p_value, size = permutation_test(test_a, test_b, learned["pac_sw"], rng)
    onward = (y.mean(axis=0) - x.mean(axis=0)) @ rho.mean >= 0
    return Shift(
        **{name: sw.sliced(test_a.rows, test_b.rows, each) for name, each in slices.items()},
        training={name: sw.sliced(x, y, each) for name, each in learned.items()},
        kl=rho.kl,
        kl_penalty=rho.kl / lambda_,
        p_value=p_value,
        drifted=p_value <= ALPHA,
        size=size,
        direction=rho.mean if onward else -rho.mean,
    )


def _choose_lambda(a: Sample, b: Sample, rng: Generator) -> float:
    """Inside the training half. The authors' √n leaves ρ uniform on a small shift."""
    (learn_a, check_a), (learn_b, check_b) = a.halves(rng), b.halves(rng)
    n = min(len(a.rows), len(b.rows))
    variance = float(a.rows.var(axis=0).mean() + b.rows.var(axis=0).mean()) / 2

    def held_out(lambda_: float) -> float:
        rho = sw.pac_distribution(learn_a.rows, learn_b.rows, lambda_, rng)
        return sw.sliced(check_a.rows, check_b.rows, rho.slices(PAC_SLICES, rng))

    return max((each / (variance or 1) for each in (math.sqrt(n), n, 10 * n)), key=held_out)


def permutation_test(a: Sample, b: Sample, slices: Floats, rng: Generator) -> tuple[float, float]:
    """The p-value and the size of the distance, from dealing whole clusters to the sides anew."""
    pooled = slices @ np.concatenate([a.rows, b.rows]).T
    order = pooled.argsort()
    pooled = np.take_along_axis(pooled, order, axis=1)  # sorted once, for every deal
    _, clusters = np.unique(np.concatenate([a.clusters, b.clusters]), return_inverse=True)
    in_a = np.bincount(clusters[: len(a.rows)], minlength=clusters.max() + 1) > 0
    ranked_clusters = clusters[order].ravel()

    def cost(sides: np.ndarray) -> float:
        marks = sides[ranked_clusters]
        parts = (np.compress(kept, pooled).reshape(len(slices), -1) for kept in (marks, ~marks))
        return float(sw.sorted_costs(*parts).mean())

    observed = cost(in_a)
    chance = np.array([cost(rng.permutation(in_a)) for _ in range(PERMUTATIONS)])
    p_value = (1 + int((chance >= observed * (1 - 1e-9)).sum())) / (1 + PERMUTATIONS)
    return p_value, math.sqrt(max(observed - chance.mean(), 0) / (pooled.var(axis=1).mean() or 1))
