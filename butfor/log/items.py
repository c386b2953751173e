"""A recommendation's `items`, which the database keeps as JSON and a frame as a struct."""

import polars as pl

FIELDS: dict[str, pl.DataType] = {
    "item_id": pl.List(pl.String),
    "propensity": pl.List(pl.Float64),
    "explored": pl.List(pl.Boolean),
    "displaced": pl.List(pl.String),
    "fixed": pl.List(pl.Int64),
    "boosted": pl.List(pl.Int64),
    "pool": pl.Int64(),
    "from_shortlist": pl.Boolean(),
    "reranked": pl.Boolean(),
}
WITH_SCORES = FIELDS | {"score": pl.List(pl.Float64)}  # which are kept, though no reader of the log asks for them


def decoded(rows: pl.DataFrame) -> pl.DataFrame:
    """The database's rows, with any `items` as a struct of FIELDS."""
    return rows.with_columns(pl.col("items").str.json_decode(pl.Struct(FIELDS))) if "items" in rows.columns else rows
