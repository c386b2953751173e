import numpy as np
import pytest

from butfor.ids import UNKNOWN
from butfor.organic.organic import TABLES
from butfor.organic.retrieval_loops import sum_links
from butfor.organic.sparse import SparseRows

ITEMS = 12


def random_rows(height, cells, channels, rng, least=0):
    columns = rng.integers(least, ITEMS, size=cells)
    return SparseRows.of(rng.integers(height, size=cells), columns, rng.random((cells, channels)), height)


@pytest.mark.parametrize("weights", [1, 3])
@pytest.mark.parametrize("seed", range(5))
def test_summed_links_are_the_product_with_the_table_by_the_catalogues_indices(weights, seed):
    rng = np.random.default_rng(seed)
    table = random_rows(ITEMS, 60, len(TABLES), rng, least=UNKNOWN)
    items = random_rows(6, 15, weights, rng)
    row_of_index = rng.permutation(ITEMS + 2)[:ITEMS].astype(np.int32)  # some are newer than the table
    index_of_row = np.append(rng.permutation(ITEMS - 1), UNKNOWN).astype(np.int32)

    expected = items.renumbered(row_of_index).times(table, ITEMS).renumbered(index_of_row)
    links = sum_links(items, table, row_of_index, index_of_row)
    assert (links.starts.tolist(), links.columns.tolist()) == (expected.starts.tolist(), expected.columns.tolist())
    np.testing.assert_allclose(links.values, expected.values, rtol=1e-5)
