"""The columns of the archive's files, which docs/archive.md describes.

They are the table's own columns, but times are stored as datetimes, and `items` is taken apart into its fields.
Format 1 differs from format 2 only in that its recommendations lack the fields of trials.
"""

from collections.abc import Collection

import polars as pl

from butfor.log import items
from butfor.log.tables import recommendations

FORMAT = 2

_TIME_COLUMNS = "timestamp", "received_at"
_RENAMED_FIELDS = {"item_id": "item_ids", "propensity": "propensities", "score": "scores"}  # of `items`


def as_archived(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert rows of one of the log's tables into the columns that a file of the archive has."""
    times = [name for name in _TIME_COLUMNS if name in rows.columns]
    rows = rows.with_columns(pl.col(times).cast(pl.Datetime("us", "UTC")))
    if "items" not in rows.columns:
        return rows
    decoded = rows.with_columns(pl.col("items").str.json_decode(pl.Struct(items.FIELDS | items.UNREAD_FIELDS)))
    return decoded.unnest("items").rename(_RENAMED_FIELDS)


def missing_columns(table_name: str, file_format: int) -> Collection[str]:
    """Return the names of the current format's columns that a table's files of this format do not have."""
    return items.TRIAL_FIELDS if table_name == recommendations.name and file_format == 1 else ()


def with_null_columns(rows: pl.DataFrame, missing: Collection[str]) -> pl.DataFrame:
    """Add some of the columns that `missing_columns` names to a file's rows. They are null in every row."""
    return rows.with_columns(pl.lit(None, items.TRIAL_FIELDS[name]).alias(name) for name in missing)


def table_column(name: str) -> pl.Expr:
    """Return an expression on a file's columns that gives this column of the table that the file came from."""
    if name == "items":
        return pl.struct(pl.col(_RENAMED_FIELDS.get(field, field)).alias(field) for field in items.FIELDS)
    if name in _TIME_COLUMNS:
        return pl.col(name).to_physical()
    return pl.col(name)
