import csv
import tempfile
from pathlib import Path

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from butfor.files import columns
from butfor.files.reader import FileReader
from butfor.files.writer import write_table


@given(st.lists(st.text("=+-@'\t\r\n\",;5.A( ", min_size=1, max_size=5), min_size=1, max_size=8))
def test_no_id_runs_as_a_formula_and_every_id_comes_back(ids):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.csv")
        write_table(path, [pl.DataFrame({"user_id": ids, "item_id": "i"})])
        with path.open(newline="") as file:
            cells = [row[0] for row in csv.reader(file)]
        assert FileReader(path, columns.PAIRS).whole()["user_id"].to_list() == ids
    for cell in cells:
        assert cell[0] not in "=@\t\r"
        assert cell[0] not in "+-" or set(cell[1:]) <= set("5.")
