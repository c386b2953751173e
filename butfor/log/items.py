"""A recommendation's column `items`, which is JSON in the database and a struct in a frame."""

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
# The archive keeps the scores too, though no reader of the log asks for them.
WITH_SCORES = FIELDS | {"score": pl.List(pl.Float64)}


def with_items_decoded(rows: pl.DataFrame) -> pl.DataFrame:
    """Return rows from the database with the JSON in `items`, if they have that column, as a struct of FIELDS."""
    if "items" not in rows.columns:
        return rows
    return rows.with_columns(pl.col("items").str.json_decode(pl.Struct(FIELDS)))
