"""The compiled kernels against plain dense arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.arrays import rows_by_group
from butfor.bitmaps import Bitmaps
from butfor.ids import UNKNOWN
from butfor.organic.kernels import dots
from butfor.organic.sparse import SparseRows

SEEDS, SIZES = st.integers(0, 1000), st.integers(1, 7)


def random_matrix(rng, height, width, channels):
    """With repeated cells and empty rows."""
    count = rng.integers(2 * height * width)
    rows, columns, values = (
        rng.integers(height, size=count),
        rng.integers(width, size=count),
        rng.random((count, channels)),
    )
    dense = np.zeros((height, width, channels))
    np.add.at(dense, (rows, columns), values)
    return SparseRows.of(rows, columns, values, height), dense


def densely(matrix, width):
    return matrix.summed(width).at(np.tile(np.arange(width), (len(matrix), 1)), width)


@given(SEEDS, SIZES, SIZES, SIZES)
def test_a_product_has_every_pair_of_channels(seed, height, middle, width):
    rng = np.random.default_rng(seed)
    (left, a), (right, b) = random_matrix(rng, height, middle, 2), random_matrix(rng, middle, width, 3)
    product, expected = left.times(right, width), np.einsum("imc,mjd->ijdc", a, b).reshape(height, width, 6)
    np.testing.assert_allclose(densely(product, width), expected, rtol=1e-5)
    np.testing.assert_allclose(product.peaks(), expected.max(axis=1), rtol=1e-5)


@given(SEEDS, SIZES, SIZES)
def test_inner_products_of_summed_vectors_with_chosen_ones_and_zeros_for_a_gap(seed, height, width):
    rng = np.random.default_rng(seed)
    (weights, a), (vectors, b) = random_matrix(rng, height, 5, 2), random_matrix(rng, 5, width, 1)
    row_of = np.append(rng.permutation(5), UNKNOWN)
    by_item = b[row_of, :, 0] * (row_of != UNKNOWN)[:, None]
    lists = rng.integers(UNKNOWN, 5, size=(height, 4))
    expected = np.einsum("ijc,jw,ipw->ipc", a, by_item[:5], by_item[lists])
    np.testing.assert_allclose(dots(weights, vectors, row_of, lists, width), expected, rtol=1e-5)


@given(SEEDS, SIZES, st.integers(1, 20), SIZES)
def test_the_best_are_allowed_untaken_and_in_order(seed, height, width, count):
    rng = np.random.default_rng(seed)
    matrix, dense = random_matrix(rng, height, width, 2)
    allowed, taken, mix = rng.random(width) < 0.8, rng.integers(UNKNOWN, width, size=(height, 3)), np.array([1, 2])
    for row, scores, theirs in zip(
        matrix.summed(width).best(count, mix, Bitmaps.of(allowed), taken), dense @ mix, taken, strict=True
    ):
        expected = [n for n in np.argsort(-scores) if scores[n] and allowed[n] and n not in theirs]
        assert row.tolist() == (expected + [UNKNOWN] * count)[:count]


@given(st.lists(st.integers(0, 5), max_size=40))
def test_lists_of_rows_are_bounded_and_leave_none_out(groups):
    groups, seen = np.array(groups, int), set()
    for some, rows in rows_by_group(groups, most=3):
        assert max(rows.shape) <= 3
        assert (groups[rows] == some[:, None]).all()
        seen.update(rows.ravel().tolist())
    assert seen == set(range(len(groups)))


@given(SEEDS, SIZES, SIZES)
def test_rows_are_taken_in_any_order_and_two_matrices_side_by_side_add_up(seed, height, width):
    rng = np.random.default_rng(seed)
    (left, a), (right, b) = random_matrix(rng, height, width, 2), random_matrix(rng, height, width, 2)
    rows = rng.integers(-height, height, size=5)
    np.testing.assert_allclose(densely(left.beside(right).taken(rows), width), (a + b)[rows], rtol=1e-5)
    with pytest.raises(IndexError):
        left.taken([height])
