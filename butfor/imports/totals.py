"""A log file's totals, for checking against the shop's books."""

from collections.abc import Collection

import polars as pl

from butfor.imports.orders import SO_FAR
from butfor.imports.staging import Staged
from butfor.log.history import DIGITS
from butfor.reports.imports import TypeTotal
from butfor.times import rfc3339


def span_of(rows: Staged) -> tuple[str | None, str | None]:
    """The first and last of their times."""
    ends = pl.concat(
        frame.select(first=pl.min("timestamp"), last=pl.max("timestamp")) for frame in rows.frames(["timestamp"])
    )
    first, last = ends.select(pl.min("first"), pl.max("last")).row(0)
    return (None, None) if first is None else (rfc3339(first), rfc3339(last))


def totals_of(events: Staged, goal_types: Collection[str]) -> tuple[dict[str, TypeTotal], float]:
    """For each type, the commonest first; and the net value. An `event_id` counts once."""
    has_ids, value = "event_id" in events.reader.sources, pl.col("value")
    is_goal = pl.col("type").str.to_lowercase().is_in([each.lower() for each in ("purchase", *goal_types)])
    sums = []
    for frame in events.grouped("event_id") if has_ids else events.frames():
        counted = frame.filter(
            ~pl.col(SO_FAR) | value.is_not_null(), pl.col("event_id").is_null() | pl.col("event_id").is_first_distinct()
        )
        sums.append(
            counted.group_by("type").agg(
                count=pl.len(), value=value.sum(), net=value.filter(is_goal | (value < 0)).sum()
            )
        )
    totals = pl.concat(sums).group_by("type").sum().sort("count", "type", descending=[True, False])
    types = {type_: TypeTotal(count=count, value=round(total, DIGITS - 2)) for type_, count, total, _ in totals.rows()}
    return types, round(float(totals["net"].sum()), DIGITS - 2)
