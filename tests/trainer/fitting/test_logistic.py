import numpy as np
import pytest

from butfor.arrays import sigmoid
from butfor_trainer.fitting.logistic import fit_logistic, log_losses


def test_the_leave_one_out_estimate_is_close_to_leaving_each_out():
    rng = np.random.default_rng(0)
    x, ridge, offsets = rng.normal(size=(80, 6)), np.ones(6), rng.normal(size=80)
    y = rng.random(80) < sigmoid(x[:, 0] + offsets)
    left_out = []
    for n in range(80):
        others = np.arange(80) != n
        weights, _ = fit_logistic(x[others], y[others], offsets=offsets[others], ridge=ridge)
        left_out.append(x[n] @ weights)
    _, estimates = fit_logistic(x, y, offsets=offsets, ridge=ridge)
    assert estimates.sum() == pytest.approx(log_losses(offsets + left_out, y).sum(), rel=0.01)
