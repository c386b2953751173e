"""The multilevel logistic regression, against a known truth."""

import numpy as np
import pytest

from butfor.arrays import sigmoid
from butfor_trainer.fitting.multilevel import Factor, WeightPrior, fit_multilevel

WEIGHTS = np.array([[0.8, -0.5, -4.0], [0.3, -0.5, -2.0], [0.8, -0.5, -4.0]])
PRIOR = WeightPrior(np.zeros(3), np.array([1.0, 1.0, 3.0]), np.tile([0.3, 0.3, 1.5], (3, 1)))
LABELS = 200


def fitted(seed, rows=30_000, deviation=0.5):
    """The last group has hardly any rows, and the first input's mean is far from 0."""
    rng = np.random.default_rng(seed)
    inputs = np.column_stack([rng.normal(2, 1, rows), rng.normal(size=rows), np.ones(rows)]).astype(np.float32)
    groups = rng.choice(3, rows, p=[0.5, 0.499, 0.001])
    labels = rng.integers(LABELS, size=rows)
    biases = rng.normal(0, deviation, LABELS)
    outcomes = rng.random(rows) < sigmoid(np.vecdot(inputs, WEIGHTS[groups]) + biases[labels])
    factors = [Factor(labels, LABELS + 1, 0.25)]
    return fit_multilevel(inputs, groups, outcomes, prior=PRIOR, factors=factors), biases


def test_it_finds_each_groups_weights_and_a_thin_group_follows_the_others():
    fit, biases = fitted(0)
    assert fit.weights[:2] == pytest.approx(WEIGHTS[:2], abs=0.15)
    assert fit.weights[2, :2] == pytest.approx([0.55, -0.5], abs=0.4)
    assert np.corrcoef(fit.biases[0][:-1], biases)[0, 1] > 0.85
    assert fit.biases[0][-1] == 0


def test_biases_that_the_data_does_not_bear_out_are_shrunk_away():
    fit, _ = fitted(0, deviation=0)
    assert fit.biases[0].std() < 0.1  # by chance alone, the labels differ by 0.3


def test_its_variance_is_that_of_the_estimates_over_repeated_samples():
    row = np.array([[4.0, 1.0, 1.0]])
    errors, variances = [], []
    for seed in range(40):
        fit, _ = fitted(seed, rows=3000, deviation=0)
        errors.append(row[0] @ (fit.weights[0] - WEIGHTS[0]))
        variances.append(fit.variance_of(np.ones(1), row, np.zeros(1, int), [np.array([LABELS])]))
        variances[-1] -= fit.bias_variances[0][-1]
    assert np.mean(np.square(errors)) / np.mean(variances) == pytest.approx(1, abs=0.5)
