"""The archive's columns (see docs/archive.md): a table's own, with times as times and `items` taken apart."""

import polars as pl

from butfor.log import items

FORMAT = 1

_TIMES = "timestamp", "received_at"
_PLURALS = {"item_id": "item_ids", "propensity": "propensities", "score": "scores"}


def as_archived(rows: pl.DataFrame) -> pl.DataFrame:
    """From a table's rows."""
    rows = rows.with_columns(pl.col(name).cast(pl.Datetime("us", "UTC")) for name in _TIMES if name in rows.columns)
    if "items" not in rows.columns:
        return rows
    return (
        rows.with_columns(pl.col("items").str.json_decode(pl.Struct(items.WITH_SCORES)))
        .unnest("items")
        .rename(_PLURALS)
    )


def stored(name: str) -> pl.Expr:
    """One of a table's columns, from a file's."""
    if name == "items":
        return pl.struct(pl.col(_PLURALS.get(field, field)).alias(field) for field in items.FIELDS)
    return pl.col(name).to_physical() if name in _TIMES else pl.col(name)
