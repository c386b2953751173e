"""Sliced Wasserstein distances (Ohana, Nadjahi, Rakotomamonjy and Ralaivola, ICML 2023).

    SW(x, y; ρ)² = E over θ ~ ρ of W₂²(⟨x, θ⟩, ⟨y, θ⟩)

The distances differ only in ρ, so each learner here returns slices: rows of unit length. Samples
are arrays of rows, of any two sizes. Measure on other rows than the slices were learned on.
"""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, logsumexp
from scipy.stats import vonmises_fisher

from butfor.arrays import Floats, Ints

STEPS = 20
_CONCENTRATIONS = 4.0 ** np.arange(-2, 5)  # times the width


def _coupling(n: int, m: int) -> tuple[Ints, Ints, Floats]:
    """The optimal plan between sorted samples: which ranks meet, and with what mass."""
    ends = np.union1d(np.arange(1, n + 1) * m, np.arange(1, m + 1) * n)  # quantiles, times nm
    return (ends - 1) // m, (ends - 1) // n, np.diff(ends, prepend=0) / (n * m)


def sorted_costs(x: Floats, y: Floats) -> Floats:
    """W₂² between 1-D samples that are sorted along the last axis."""
    if x.shape == y.shape:
        return cast(Floats, np.square(x - y).mean(axis=-1))
    i, j, mass = _coupling(x.shape[-1], y.shape[-1])
    return cast(Floats, np.square(x[..., i] - y[..., j]) @ mass)


def wasserstein_1d(x: Floats, y: Floats) -> float:
    """W₂ between two samples of numbers."""
    return math.sqrt(sorted_costs(np.sort(x), np.sort(y)))


def sliced(x: Floats, y: Floats, slices: Floats) -> float:
    """SW along these slices."""
    return math.sqrt(sorted_costs(np.sort(slices @ x.T), np.sort(slices @ y.T)).mean())


def _gradients(x: Floats, y: Floats, slices: Floats) -> Floats:
    """Of each slice's W₂². The plan is optimal, so it may be held still."""
    i, j, mass = _coupling(len(x), len(y))
    on_x, on_y = slices @ x.T, slices @ y.T
    rows_x, rows_y = on_x.argsort()[:, i], on_y.argsort()[:, j]
    pulls = 2 * mass * (np.take_along_axis(on_x, rows_x, 1) - np.take_along_axis(on_y, rows_y, 1))

    def by_row(rows: Ints, n: int) -> Floats:
        cells = (rows + n * np.arange(len(slices))[:, None]).ravel()
        return np.bincount(cells, pulls.ravel(), n * len(slices)).reshape(-1, n)

    return cast(Floats, by_row(rows_x, len(x)) @ x - by_row(rows_y, len(y)) @ y)


def _unit(vectors: Floats) -> Floats:
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return cast(Floats, vectors / lengths.clip(min=1e-300))


def _stepped(slices: Floats, gradients: Floats, step: int) -> Floats:
    along = gradients - np.vecdot(gradients, slices)[..., None] * slices
    return _unit(slices + 0.3 * (1 - step / STEPS) * _unit(along))


def _first_guess(x: Floats, y: Floats) -> Floats:
    """The way that the mean moved, or the one in which the spread changed most."""
    _, axes = np.linalg.eigh(np.atleast_2d(np.cov(y.T) - np.cov(x.T)))
    guesses: list[Floats] = [_unit(y.mean(axis=0) - x.mean(axis=0)), axes[:, 0], axes[:, -1]]
    return max(filter(np.any, guesses), key=lambda guess: sliced(x, y, guess[None]))


def uniform_slices(width: int, count: int, rng: Generator) -> Floats:
    """[count, width]: directions drawn uniformly."""
    return _unit(rng.normal(size=(count, width)))


def max_slice(x: Floats, y: Floats) -> Floats:
    """Max-SW's one direction."""
    slices = _first_guess(x, y)[None]
    for step in range(STEPS):
        slices = _stepped(slices, _gradients(x, y, slices), step)
    return slices


def distributional_slices(x: Floats, y: Floats, rng: Generator, count: int = 10) -> Floats:
    """DSW (Nguyen and others, 2021): slices that maximise SW² less a charge on E|⟨θ, θ′⟩|.
    Slices that all coincide pay as much as the best single slice gains."""
    charge = sliced(x, y, _first_guess(x, y)[None]) ** 2
    slices = uniform_slices(x.shape[1], count, rng)
    for step in range(STEPS):
        crowding = 2 * (np.sign(slices @ slices.T) - np.eye(count)) @ slices / count
        slices = _stepped(slices, _gradients(x, y, slices) - charge * crowding, step)
    return slices


@dataclass(frozen=True)
class VonMisesFisher:
    """Density ∝ exp(κ⟨mean, θ⟩) on the unit sphere."""

    mean: Floats
    kappa: float

    def slices(self, count: int, rng: Generator) -> Floats:
        """[count, width]: directions drawn from this distribution."""
        if len(self.mean) == 1:
            return np.ones((count, 1))
        drawn: Floats = vonmises_fisher(self.mean, self.kappa).rvs(count, random_state=rng)
        return drawn

    @property
    def kl(self) -> float:
        """From the uniform distribution: κ·I_{d/2}(κ)/I_{d/2−1}(κ) − ln ₀F₁(d/2; κ²/4).

        Both Bessel functions are ₀F₁ series, summed in logarithms: at d = 256 the usual routines
        underflow for small κ and overflow for large.
        """
        half, kappa = len(self.mean) / 2, self.kappa
        k = np.arange(int(kappa / 2 + 10 * math.sqrt(kappa)) + 50)
        terms = 2 * k * math.log(kappa / 2) - gammaln(k + 1) - gammaln(half + k) + gammaln(half)
        log_series = logsumexp(terms)
        return float(2 * k @ np.exp(terms - log_series) - log_series)


def pac_distribution(x: Floats, y: Floats, lambda_: float, rng: Generator) -> VonMisesFisher:
    """PAC-SW's ρ, which maximises SW² − KL(ρ‖uniform)/λ: the mean by ascent, κ over a grid."""

    def best_kappa(mean: Floats) -> VonMisesFisher:
        options = (VonMisesFisher(mean, float(kappa)) for kappa in _CONCENTRATIONS * len(mean))
        return max(options, key=lambda rho: sliced(x, y, rho.slices(64, rng)) ** 2 - rho.kl / lambda_)

    rho = best_kappa(_first_guess(x, y))
    for step in range(STEPS // 2, STEPS):  # from a good guess, the small steps are enough
        slices = rho.slices(16, rng)
        gradients = _gradients(x, y, slices)
        # Turning the mean turns every slice with it.
        turn = (slices @ rho.mean) @ gradients - (gradients @ rho.mean) @ slices
        rho = VonMisesFisher(_stepped(rho.mean, turn, step), rho.kappa)
    return best_kappa(rho.mean)
