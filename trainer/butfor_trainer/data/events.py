"""From the log's events to what histories are made of in training."""

from collections.abc import Collection

import polars as pl

from butfor.log.event import Event
from butfor.log.history import standing

EVENT_COLUMNS: dict[str, type[pl.DataType]] = {
    "timestamp": pl.Int64,
    "logged_at": pl.Int64,
    "type": pl.Categorical,
    "order": pl.UInt64,
    "value": pl.Float64,
    "named": pl.Boolean,
}


def compacted(events: pl.DataFrame) -> pl.DataFrame:
    """With EVENT_COLUMNS, which take less room than text."""
    return events.with_columns(
        pl.col("type").str.to_lowercase().cast(pl.Categorical),
        order=pl.when(pl.col("order_id").is_not_null()).then(pl.col("order_id").hash()).otherwise(0),
        named=pl.col("recommendation_id").is_not_null() & pl.col("batch_id").is_null(),
    )


def less_refunded(events: pl.DataFrame, goal_types: Collection[str]) -> pl.DataFrame:
    """By the service's own rule, which only the users with a refund need to go through."""
    has_refund = (pl.col("value") < 0).any().over("user_id")
    parts = [events.filter(~has_refund)]
    for theirs in events.filter(has_refund).sort("timestamp").partition_by("user_id"):
        rows = theirs.select("timestamp", "type", "item_id", "order", "value").iter_rows()
        history = [
            Event(at, type_, item_id or "", str(order) if order else None, value)
            for at, type_, item_id, order, value in rows
        ]
        parts.append(theirs[standing(history, goal_types)])
    return pl.concat(parts)


def with_prompted(events: pl.DataFrame, window: int) -> pl.DataFrame:
    """Add `prompted`: the event names a recommendation, or is within a window after one on its item that did.

    Those are what showing caused. If they counted as what people do anyway, a model would learn its own habits.
    """
    events = events.sort("timestamp")
    named = events.filter("named").select("user", "item", named_at="timestamp")
    joined = events.join_asof(
        named, left_on="timestamp", right_on="named_at", by=["user", "item"], tolerance=window, check_sortedness=False
    )
    return joined.with_columns(prompted=pl.col("named_at").is_not_null())
