"""Putting the rows of several sources in order, without holding them all."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

Piece = tuple[tuple[int, ...], pl.DataFrame]  # rows, after a bound on their first keys that none of them goes below


def merged(pieces: Iterable[Piece], keys: Sequence[str]) -> Iterator[pl.DataFrame]:
    """From pieces in the order of their bounds, rows in the order of their keys, and each key once."""
    held, left_over = list[pl.DataFrame](), 0
    for bound, rows in pieces:
        if sum(map(len, held)) > 2 * left_over:  # so that pieces which overlap are not gone through again for each
            waiting = pl.concat(held)
            is_due = waiting.select(_before(keys, bound)).to_series()
            held, left_over = [waiting.filter(~is_due)], int((~is_due).sum())
            if is_due.any():
                yield _in_order(waiting.filter(is_due), keys)
        held.append(rows)
    yield _in_order(pl.concat(held), keys)


def _before(keys: Sequence[str], bound: Sequence[int]) -> pl.Expr:
    first = pl.col(keys[0])
    return (first < bound[0]) | ((first == bound[0]) & _before(keys[1:], bound[1:]) if bound[1:] else False)


def _in_order(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    order = rows.select(keys).with_row_index("place").sort(keys)
    places = order.filter(pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys))["place"]
    return rows if len(places) == len(rows) and places.is_sorted() else rows[places]
