"""What all the readers of values share."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """What a file and the read options say about how its values are written.

    Attributes:
        delimiter: What separates the file's cells. A semicolon suggests decimal commas.
        time_format: A `strftime` pattern, or the unit of times that count from 1970: s, ms, us or ns.
        positive_from: The least rating that counts as reward 1.
        decimal: The decimal mark, "point" or "comma", if it was given.
        integer_ids: Whether to read an id such as 17850.0 as 17850.
        day_first: Whether dates such as 04/03/2026 start with the day, if other dates in the file have shown it.
        bare: Whether to read only the forms that programs write. The stored hashes that recognise an imported
            file depend on those forms, so they never change.
    """

    delimiter: str | None = None
    time_format: str | None = None
    positive_from: float | None = None
    decimal: str | None = None
    integer_ids: bool = False
    day_first: bool | None = None
    bare: bool = False


def null_where(values: pl.Series, is_bad: pl.Series) -> pl.Series:
    """Return the values with null wherever `is_bad` is true."""
    if not is_bad.any():
        return values
    return pl.select(pl.when(~is_bad).then(values)).to_series()
