"""The shift test's false alarms and power, its speed against POT, and the plot in the docs.

python -m benchmarks.drift [PLOT.png]
"""

import sys
import timeit

import numpy as np
import ot
from matplotlib.figure import Figure

from benchmarks.reporting import show
from butfor.statistics import wasserstein
from butfor.statistics.shift import UNIFORM_SLICES, as_independent_samples, permutation_test, shift
from tests.support.simulations import clustered, shifted

RUNS, ROWS, WIDTH = 200, 2000, 64


def false_alarms(rng):
    alarms = [shift(*as_independent_samples(*shifted(rng, ROWS, WIDTH, 0)[:2]), rng).drifted for _ in range(RUNS)]
    show("alarms with no shift, independent rows", np.mean(alarms), "≤", 0.08)
    pairs = ((clustered(rng, 200, WIDTH), clustered(rng, 300, WIDTH, 200)) for _ in range(RUNS))
    show("alarms with no shift, rows clustered by user", np.mean([shift(*p, rng).drifted for p in pairs]), "≤", 0.08)


def power(rng):
    results = []
    for _ in range(100):
        x, y, direction = shifted(rng, ROWS, WIDTH, 0.35)
        found = shift(*as_independent_samples(x, y), rng)
        slices = wasserstein.uniform_slices(WIDTH, UNIFORM_SLICES, rng)
        uniform_p, _ = permutation_test(*as_independent_samples(x[::2], y[::2]), slices, rng)
        results.append((found.drifted, uniform_p <= 0.05, found.direction @ direction))
    noticed, by_uniform, cosine = np.mean(results, axis=0)
    show("a shift of 0.35σ is noticed by PAC-SW", noticed, "≥", 0.9)
    show("  by 256 uniform slices, on as many held-out rows", by_uniform)
    show("mean cosine with the true direction", cosine, "≥", 0.6)


def speed(rng):
    x, y, slices = (
        rng.normal(size=(5000, WIDTH)),
        rng.normal(size=(3000, WIDTH)),
        wasserstein.uniform_slices(WIDTH, 256, rng),
    )
    ours = min(timeit.repeat(lambda: wasserstein.sliced(x, y, slices), number=1))
    theirs = min(timeit.repeat(lambda: ot.sliced_wasserstein_distance(x, y, projections=slices.T), number=1))
    show("SW's time / POT's", ours / theirs, "≤", 1)


def plot(rng, path):
    sizes, names = (np.linspace(0, 1, 6), {"max_sw": "max-SW", "pac_sw": "PAC-SW", "dsw": "DSW", "sw": "SW"})
    found = [
        [shift(*as_independent_samples(*shifted(rng, ROWS, WIDTH, size)[:2]), rng) for _ in range(6)] for size in sizes
    ]
    figure = Figure(figsize=(6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, label in names.items():
        values = np.array([[getattr(run, name) for run in runs] for runs in found])
        axes.errorbar(sizes, values.mean(axis=1), values.std(axis=1), marker="o", markersize=4, label=label)
    axes.set(xlabel="shift along one direction (σ)", ylabel="distance on held-out rows", ylim=0)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    for part in speed, power, false_alarms:
        part(np.random.default_rng(0))
    if sys.argv[1:]:
        plot(np.random.default_rng(0), sys.argv[1])
