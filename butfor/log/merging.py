"""Putting the rows of several sources in order, without holding them all in memory."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import polars as pl


class Piece(NamedTuple):
    """A frame of rows in any order, with a lower bound on their leading keys."""

    bound: tuple[int, ...]  # no row's leading keys go below this
    rows: pl.DataFrame


def merged(pieces: Iterable[Piece], keys: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield the pieces' rows in the order of the columns `keys`, keeping only one of any rows that agree in them.

    A piece is a frame of rows with a lower bound on their leading keys. There must be at least one piece, and the
    pieces must come in the order of their bounds.
    """
    held: list[pl.DataFrame] = []
    left_over = 0  # how many rows the last pass had to keep
    for bound, rows in pieces:
        # A pass waits until the rows have doubled, so that pieces which overlap are not gone through again for each.
        if sum(map(len, held)) > 2 * left_over:
            waiting = pl.concat(held)
            is_due = waiting.select(_is_before(keys, bound)).to_series()
            held = [waiting.filter(~is_due)]
            left_over = held[0].height
            if is_due.any():
                yield _sorted_and_distinct(waiting.filter(is_due), keys)
        held.append(rows)
    yield _sorted_and_distinct(pl.concat(held), keys)


def _is_before(keys: Sequence[str], bound: Sequence[int]) -> pl.Expr:
    """Return whether a row's leading keys come before the bound, compared as tuples are."""
    first = pl.col(keys[0])
    if len(bound) == 1:
        return first < bound[0]
    return (first < bound[0]) | ((first == bound[0]) & _is_before(keys[1:], bound[1:]))


def _sorted_and_distinct(rows: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Sort the rows and keep one for each key. Rows that are so already, as most are, are not copied."""
    order = rows.select(keys).with_row_index("place").sort(keys)
    is_new_key = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    places = order.filter(is_new_key)["place"]
    if len(places) == len(rows) and places.is_sorted():
        return rows
    return rows[places]
