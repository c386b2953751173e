"""The totals of an imported log, for checking against the shop's books."""

from collections.abc import Collection

import polars as pl

from butfor.imports.orders import CUMULATIVE, has_type
from butfor.imports.staging import StagedRows
from butfor.log.money import DIGITS
from butfor.reports.imports import TypeTotal
from butfor.times import rfc3339

_TOTAL_DIGITS = DIGITS - 2  # a sum's last digits are rounding error


def time_span(rows: StagedRows) -> tuple[str | None, str | None]:
    """Return the earliest and the latest of the rows' times in RFC 3339, or two Nones if no row has a time."""
    spans = pl.concat(
        frame.select(first=pl.min("timestamp"), last=pl.max("timestamp")) for frame in rows.frames(["timestamp"])
    )
    first, last = spans.select(pl.min("first"), pl.max("last")).row(0)
    if first is None:
        return None, None
    return rfc3339(first), rfc3339(last)


def total_events(events: StagedRows, goal_types: Collection[str]) -> tuple[dict[str, TypeTotal], float]:
    """Return the count and value of a file's events of each type, commonest first, and the file's net value.

    The net value sums the purchases and the events of the `goal_types`, less refunds. Each `event_id` counts once.
    """
    value = pl.col("value")
    is_no_cancellation = ~pl.col(CUMULATIVE) | value.is_not_null()
    is_first_with_its_id = pl.col("event_id").is_null() | pl.col("event_id").is_first_distinct()
    counts_as_revenue = has_type(("purchase", *goal_types)) | (value < 0)

    frames = events.frames_grouped_by("event_id") if "event_id" in events.reader.sources else events.frames()
    by_frame = pl.concat(
        frame.filter(is_no_cancellation, is_first_with_its_id)
        .group_by("type")
        .agg(count=pl.len(), value=value.sum(), net=value.filter(counts_as_revenue).sum())
        for frame in frames
    )
    by_type = by_frame.group_by("type").sum().sort("count", "type", descending=[True, False])
    totals = {}
    for type_, count, total in by_type.select("type", "count", "value").rows():
        totals[type_] = TypeTotal(count=count, value=round(total, _TOTAL_DIGITS))
    return totals, round(float(by_type["net"].sum()), _TOTAL_DIGITS)
