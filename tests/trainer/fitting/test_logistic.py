import numpy as np
import pytest

from butfor.arrays import sigmoid
from butfor_trainer.fitting.logistic import log_losses, regress


def test_the_leave_one_out_estimate_is_close_to_leaving_each_out():
    rng = np.random.default_rng(0)
    x, ridge, offsets = rng.normal(size=(80, 6)), np.ones(6), rng.normal(size=80)
    y = rng.random(80) < sigmoid(x[:, 0] + offsets)
    left_out = [x[n] @ regress(*(np.delete(a, n, axis=0) for a in (x, y, offsets)), ridge)[0] for n in range(80)]
    assert regress(x, y, offsets, ridge)[1].sum() == pytest.approx(log_losses(offsets + left_out, y).sum(), rel=0.01)
