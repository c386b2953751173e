import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from butfor.log.merging import merged

KEYS = st.tuples(st.integers(0, 3), st.integers(0, 9))


@given(st.lists(st.lists(KEYS, min_size=1), min_size=1))
def test_overlapping_pieces_come_out_in_order_and_once(pieces):
    frames = [pl.DataFrame(rows, ["a", "b"], orient="row") for rows in pieces]
    bounded = sorted(((frame.min().row(0), frame) for frame in frames), key=lambda piece: piece[0])
    assert pl.concat(merged(bounded, ["a", "b"])).rows() == sorted({key for rows in pieces for key in rows})
