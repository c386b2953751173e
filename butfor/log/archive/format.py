"""The columns of the archive's files, which docs/archive.md describes.

They are the table's own columns, but times are stored as datetimes, and `items` is taken apart into its fields.
"""

import polars as pl

from butfor.log import items

FORMAT = 1

_TIME_COLUMNS = "timestamp", "received_at"
_RENAMED_FIELDS = {"item_id": "item_ids", "propensity": "propensities", "score": "scores"}  # of `items`


def as_archived(rows: pl.DataFrame) -> pl.DataFrame:
    """Convert rows of one of the log's tables into the columns that a file of the archive has."""
    times = [name for name in _TIME_COLUMNS if name in rows.columns]
    rows = rows.with_columns(pl.col(times).cast(pl.Datetime("us", "UTC")))
    if "items" not in rows.columns:
        return rows
    decoded = rows.with_columns(pl.col("items").str.json_decode(pl.Struct(items.WITH_SCORES)))
    return decoded.unnest("items").rename(_RENAMED_FIELDS)


def table_column(name: str) -> pl.Expr:
    """Return an expression on a file's columns that gives this column of the table that the file came from."""
    if name == "items":
        return pl.struct(pl.col(_RENAMED_FIELDS.get(field, field)).alias(field) for field in items.FIELDS)
    if name in _TIME_COLUMNS:
        return pl.col(name).to_physical()
    return pl.col(name)
