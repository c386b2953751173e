import polars as pl
import pytest

from butfor_trainer.data.folds import select_gate_rows
from tests.support import logs


def test_the_gates_rows_are_the_same_as_the_log_grows_and_leave_no_trace():
    rows = logs.impressions(6000)
    small, large = logs.as_dataset(rows.head(3000).filter(pl.col("user_id") != "u0")), logs.as_dataset(rows)
    named = [
        {(dataset.users[u], dataset.items[i]) for u, i in zip(g.user, g.item, strict=True)}
        for dataset in (small, large)
        for g in [select_gate_rows(dataset, dataset.impressions)]
    ]
    assert set() < named[0] < named[1]
    gate = select_gate_rows(large, large.impressions)
    assert len(gate) / large.impressions.uniform.sum() == pytest.approx(0.1, abs=0.03)
    assert not large.without(gate).impressions.among(gate).any()
