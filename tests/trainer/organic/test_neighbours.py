import numpy as np
import pytest

from butfor.organic.sparse import SparseRows
from butfor_trainer.organic import neighbours
from butfor_trainer.organic.products import top_n_product


@pytest.mark.parametrize("seed", range(5))
def test_the_best_cells_of_a_product_are_those_of_the_dense_one(seed):
    rng = np.random.default_rng(seed)
    left, right = (rng.random(shape) * (rng.random(shape) < 0.15) for shape in ((30, 20), (20, 30)))
    kept, product = rng.integers(8, size=30), (left @ right) * (1 - np.eye(30))
    found = top_n_product(*(SparseRows.of(*each.nonzero(), each[each > 0], len(each)) for each in (left, right)), kept)
    for row, cells in enumerate(product):
        best = np.argsort(-cells)[: min(kept[row], np.count_nonzero(cells))]
        assert found.part(row, row + 1).columns.tolist() == best.tolist()
        assert found.part(row, row + 1).values[:, 0] == pytest.approx(cells[best], rel=1e-5)


def test_a_large_catalogue_shares_a_fixed_number_of_cells(monkeypatch):
    met = np.append(np.zeros(100_000, int), np.arange(1, 101).repeat(9))  # a best seller, some others, and the unsold
    assert set(neighbours.neighbour_limits(met, 1000)) == {neighbours.MAX_NEIGHBOURS}
    monkeypatch.setattr(neighbours, "MAX_CELLS", 10_000)
    kept = neighbours.neighbour_limits(met, 1000)
    assert 9000 < kept.sum() <= 10_000
    assert neighbours.MAX_NEIGHBOURS == kept[0] > kept[1] > kept[-1] >= neighbours.MIN_NEIGHBOURS
