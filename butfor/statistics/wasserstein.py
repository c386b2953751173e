"""Sliced Wasserstein distances (Ohana, Nadjahi, Rakotomamonjy and Ralaivola, ICML 2023).

    SW(x, y; ρ)² = E over θ ~ ρ of W₂²(⟨x, θ⟩, ⟨y, θ⟩)

The samples x and y are arrays [rows, width], of any two sizes. A *slice* θ is a direction of unit length, and W₂ is the
2-Wasserstein distance between the samples' projections onto it. The four distances (SW, Max-SW, DSW and PAC-SW) differ
only in the distribution ρ, so each has a function here that gives its slices, [count, width]. Measure on other rows
than the slices were learned on.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, logsumexp
from scipy.stats import vonmises_fisher

from butfor.arrays import Floats, Ints

STEPS = 20  # of gradient ascent
_FIRST_STEP_SIZE = 0.3  # it falls linearly to 0 over the steps
_CONCENTRATIONS = 4.0 ** np.arange(-2, 5)  # the values of κ that PAC-SW tries, each times the width
_SLICES_FOR_KAPPA = 64  # drawn to judge one value of κ
_SLICES_FOR_STEP = 16  # drawn for one step of the mean


def sorted_costs(x: Floats, y: Floats) -> Floats:
    """Return the squared 2-Wasserstein distances between one-dimensional samples, sorted along the last axis.

    The samples may differ in size. Any earlier axes number separate pairs of samples, and are the result's shape.
    """
    if x.shape == y.shape:
        return cast(Floats, np.square(x - y).mean(axis=-1))
    ranks_x, ranks_y, mass = _transport_plan(x.shape[-1], y.shape[-1])
    return cast(Floats, np.square(x[..., ranks_x] - y[..., ranks_y]) @ mass)


def wasserstein_1d(x: Floats, y: Floats) -> float:
    """Return the 2-Wasserstein distance between two samples of numbers."""
    return math.sqrt(sorted_costs(np.sort(x), np.sort(y)))


def sliced(x: Floats, y: Floats, slices: Floats) -> float:
    """Return the sliced Wasserstein distance of two samples [rows, width], along unit directions [count, width]."""
    return math.sqrt(sorted_costs(np.sort(slices @ x.T), np.sort(slices @ y.T)).mean())


def uniform_slices(width: int, count: int, rng: Generator) -> Floats:
    """Draw `count` unit directions uniformly from the sphere, as [count, width]."""
    return _unit(rng.normal(size=(count, width)))


def max_slice(x: Floats, y: Floats) -> Floats:
    """Find, by gradient ascent, the one direction along which two samples differ most (Max-SW), as [1, width]."""
    slices = _first_guess(x, y)[None]
    for step in range(STEPS):
        slices = _ascend(slices, _gradients(x, y, slices), step)
    return slices


def distributional_slices(x: Floats, y: Floats, rng: Generator, count: int = 10) -> Floats:
    """Learn varied directions along which two samples differ (DSW; Nguyen and others, 2021), as [count, width].

    They maximise SW² less a penalty on E|⟨θ, θ′⟩|, the mean overlap of two slices. The penalty is scaled so that slices
    which all coincide pay as much as the best single slice gains.
    """
    penalty = sliced(x, y, _first_guess(x, y)[None]) ** 2
    slices = uniform_slices(x.shape[1], count, rng)
    for step in range(STEPS):
        overlap_gradients = 2 * (np.sign(slices @ slices.T) - np.eye(count)) @ slices / count
        slices = _ascend(slices, _gradients(x, y, slices) - penalty * overlap_gradients, step)
    return slices


@dataclass(frozen=True)
class VonMisesFisher:
    """The distribution of directions θ on the unit sphere whose density is proportional to exp(κ⟨mean, θ⟩)."""

    mean: Floats  # [width], of unit length
    kappa: float  # the concentration κ

    def slices(self, count: int, rng: Generator) -> Floats:
        """Draw `count` unit directions from this distribution, as [count, width]."""
        if len(self.mean) == 1:
            return np.ones((count, 1))
        drawn: Floats = vonmises_fisher(self.mean, self.kappa).rvs(count, random_state=rng)
        return drawn

    @property
    def kl(self) -> float:
        """The Kullback–Leibler divergence of this distribution from the uniform one on the sphere.

        In d dimensions it is κ·I_{d/2}(κ)/I_{d/2−1}(κ) − ln ₀F₁(d/2; κ²/4). Both Bessel functions are ₀F₁ series, which
        are summed here in logarithms: at d = 256 the usual routines underflow for small κ and overflow for large.
        """
        half_width = len(self.mean) / 2
        kappa = self.kappa
        k = np.arange(int(kappa / 2 + 10 * math.sqrt(kappa)) + 50)  # well past the largest term
        log_terms = 2 * k * math.log(kappa / 2) - gammaln(k + 1) - gammaln(half_width + k) + gammaln(half_width)
        log_series = logsumexp(log_terms)
        return float(2 * k @ np.exp(log_terms - log_series) - log_series)


def pac_distribution(x: Floats, y: Floats, lambda_: float, rng: Generator) -> VonMisesFisher:
    """Learn PAC-SW's distribution of slices ρ for two samples, which maximises SW² − KL(ρ‖uniform)/λ.

    Its mean is found by gradient ascent, and its concentration κ over a grid.
    """

    def objective(rho: VonMisesFisher) -> float:
        return sliced(x, y, rho.slices(_SLICES_FOR_KAPPA, rng)) ** 2 - rho.kl / lambda_

    def with_best_kappa(mean: Floats) -> VonMisesFisher:
        return max((VonMisesFisher(mean, float(kappa)) for kappa in _CONCENTRATIONS * len(mean)), key=objective)

    rho = with_best_kappa(_first_guess(x, y))
    for step in range(STEPS // 2, STEPS):  # from a good guess, the small steps are enough
        slices = rho.slices(_SLICES_FOR_STEP, rng)
        gradients = _gradients(x, y, slices)
        # Turning the mean turns every slice with it.
        turn = (slices @ rho.mean) @ gradients - (gradients @ rho.mean) @ slices
        rho = VonMisesFisher(_ascend(rho.mean, turn, step), rho.kappa)
    return with_best_kappa(rho.mean)


def _transport_plan(n: int, m: int) -> tuple[Ints, Ints, Floats]:
    """Return the optimal plan between sorted samples of n and m numbers: the ranks that meet, and the mass of each."""
    ends = np.union1d(np.arange(1, n + 1) * m, np.arange(1, m + 1) * n)  # quantiles, times nm
    return (ends - 1) // m, (ends - 1) // n, np.diff(ends, prepend=0) / (n * m)


def _gradients(x: Floats, y: Floats, slices: Floats) -> Floats:
    """Return the gradient of each slice's W₂², as [count, width]. The plan is optimal, so it may be held fixed."""
    ranks_x, ranks_y, mass = _transport_plan(len(x), len(y))
    projected_x = slices @ x.T
    projected_y = slices @ y.T
    rows_x = projected_x.argsort()[:, ranks_x]
    rows_y = projected_y.argsort()[:, ranks_y]
    pulls = 2 * mass * (np.take_along_axis(projected_x, rows_x, 1) - np.take_along_axis(projected_y, rows_y, 1))

    def pulls_by_row(rows: Ints, row_count: int) -> Floats:
        cells = (rows + row_count * np.arange(len(slices))[:, None]).ravel()
        return np.bincount(cells, pulls.ravel(), row_count * len(slices)).reshape(-1, row_count)

    return cast(Floats, pulls_by_row(rows_x, len(x)) @ x - pulls_by_row(rows_y, len(y)) @ y)


def _unit(vectors: Floats) -> Floats:
    """Scale vectors to unit length along the last axis. A vector of zeros stays as it is."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return cast(Floats, vectors / lengths.clip(min=1e-300))


def _ascend(slices: Floats, gradients: Floats, step: int) -> Floats:
    """Move unit directions along the sphere towards their gradients, by the step size of this step of the ascent."""
    tangents = gradients - np.vecdot(gradients, slices)[..., None] * slices
    return _unit(slices + _FIRST_STEP_SIZE * (1 - step / STEPS) * _unit(tangents))


def _first_guess(x: Floats, y: Floats) -> Floats:
    """Return the best direction among that in which the mean moved, and those in which the spread changed most."""
    _, axes = np.linalg.eigh(np.atleast_2d(np.cov(y.T) - np.cov(x.T)))
    guesses: list[Floats] = [_unit(y.mean(axis=0) - x.mean(axis=0)), axes[:, 0], axes[:, -1]]
    return max(filter(np.any, guesses), key=lambda guess: sliced(x, y, guess[None]))
