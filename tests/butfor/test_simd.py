import numpy as np

from butfor.compiled import Float32Matrix, Loop
from butfor.simd import aligned_zeros, load, store, zeros

ODD = 13
WIDE = 32


def use_every_operation(numbers: Float32Matrix):
    results = aligned_zeros(len(numbers), 50)
    highest = zeros(ODD)
    for row in range(len(numbers)):
        lanes = load(numbers, row, 2, ODD)
        highest = np.maximum(highest, lanes)
        store(results, row, 1, np.sqrt(lanes) / (highest + 1) + np.minimum(lanes, 0.5) * highest)
        wide = load(numbers, row, 0, WIDE)
        wide += wide * numbers[row, 0]
        store(results, row, 15, wide)
        results[row, 49] = np.sum(lanes)
    return results


def test_lanes_give_in_a_loop_what_they_give_in_numpy_and_touch_nothing_beside_them():
    numbers = np.random.default_rng(0).random((9, WIDE), np.float32)
    results = Loop(use_every_operation)(numbers)
    np.testing.assert_allclose(results, use_every_operation(numbers), rtol=1e-5)
    assert not results[:, [0, 14, 47, 48]].any()
    assert results.ctypes.data % 64 == 0
