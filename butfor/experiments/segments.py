"""Which segments each person was in when they enrolled."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import polars as pl
from sqlalchemy import Connection

from butfor.database.rows import to_json
from butfor.log.outcomes import Cohort
from butfor.people.attributes import read_attribute_changes

MOST_VALUES = 10  # of one segment; the rarer ones count with those who have none

Cell = tuple[str, str | None, pl.DataFrame]  # a segment, one of its values, and the people who had it


def read_segments(connection: Connection, cohort: Cohort, names: Sequence[str]) -> list[pl.Series]:
    """For each name, a value for each person: that key of their first request's context, or else that attribute as it
    stood then, under the ids that were known to be theirs."""
    if not names:
        return []
    rows = [(id_, at, name, _label(value)) for id_, at, name, value in read_attribute_changes(connection, names)]
    changes = pl.DataFrame(rows, {"user_id": str, "at": int, "name": str, "value": str}, orient="row")
    before = changes.join(cohort.ids.filter("known"), on="user_id", maintain_order="left")
    before = before.filter(pl.col("at") <= pl.col("enrolled_at"))
    contexts = {text: orjson.loads(text) for text in cohort.people["context"].drop_nulls().unique()}

    def values(name: str) -> pl.Series:
        latest = before.filter(name=name).unique("person", keep="last").select("person", "value")
        labels = {text: _label(context.get(name)) for text, context in contexts.items()}
        of_context = pl.col("context").replace_strict(labels, default=None, return_dtype=pl.String)
        joined = cohort.people.join(latest, on="person", how="left", maintain_order="left")
        return joined.select(pl.coalesce(of_context, "value").alias(name)).to_series()

    return [values(name) for name in names]


def cells(people: pl.DataFrame, segments: Sequence[pl.Series]) -> Iterator[Cell]:
    """The people of each segment's commonest values, which are chosen blind to arm and outcome, and then the rest."""
    for segment in segments:
        counts = segment.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
        commonest = sorted(counts["value"].head(MOST_VALUES))
        for value in commonest:
            yield segment.name, value, people.filter(segment == value)
        if (rest := people.filter(~segment.is_in(commonest).fill_null(False))).height:
            yield segment.name, None, rest


def _label(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else to_json(value)
