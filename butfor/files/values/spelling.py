"""What all readers of values share."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Spelling:
    """What the file and the flags say about how values are written."""

    delimiter: str | None = None
    time_format: str | None = None
    positive_from: float | None = None
    decimal: str | None = None  # "point" or "comma"
    integer_ids: bool = False
    day_first: bool | None = None  # in dates such as 04/03/2026, if others in the file have shown it
    bare: bool = False  # only the forms that programs write. A file's digest rests on these, so they never change


def unless(values: pl.Series, bad: pl.Series) -> pl.Series:
    """With null in the bad places."""
    return pl.select(pl.when(~bad).then(values)).to_series() if bad.any() else values
