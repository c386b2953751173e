"""From the log's events to what histories are made of in training."""

from collections.abc import Collection

import polars as pl

from butfor.log.event import HistoryEvent
from butfor.log.history import CLOCK_SLACK, standing
from butfor.times import SECOND

EVENT_COLUMNS: dict[str, type[pl.DataType]] = {
    "timestamp": pl.Int64,
    "logged_at": pl.Int64,
    "known_at": pl.Int64,
    "type": pl.Categorical,
    "order": pl.UInt64,
    "value": pl.Float64,
    "named": pl.Boolean,
    "linked": pl.UInt32,
}
LINKED = ((pl.col("linked_at") + SECOND - 1) // SECOND).cast(pl.UInt32)  # in whole seconds, which take half the room

# Of served impressions. Neither the model nor chance chose these, so that their rewards would teach it a shop's rules.
PROMOTED = pl.col("fixed") | pl.col("boosted")
BY_RULE = PROMOTED | pl.col("ranker").eq_missing("recent")


def compacted(events: pl.DataFrame) -> pl.DataFrame:
    """With EVENT_COLUMNS, which take less room than text.

    A slow clock dates a click before the impression that it rewards. So feedback is known only from its arrival, and
    an imported event that names a recommendation only once CLOCK_SLACK has passed.
    """
    is_feedback, names_one = pl.col("batch_id").is_null(), pl.col("recommendation_id").is_not_null()
    return events.with_columns(
        pl.col("type").str.to_lowercase().cast(pl.Categorical),
        order=pl.when(pl.col("order_id").is_not_null()).then(pl.col("order_id").hash()).otherwise(0),
        named=names_one & is_feedback,
        linked=LINKED,
        known_at=pl.when(is_feedback).then("logged_at").otherwise(pl.col("timestamp") + CLOCK_SLACK * names_one),
    )


def less_refunded(events: pl.DataFrame, goal_types: Collection[str]) -> pl.DataFrame:
    """By the service's own rule, which only the users with a refund need to go through."""
    has_refund = (pl.col("value") < 0).any().over("user_id")
    parts = [events.filter(~has_refund)]
    for theirs in events.filter(has_refund).sort("timestamp").partition_by("user_id"):
        rows = theirs.select("timestamp", "type", "item_id", "order", "value").iter_rows()
        history = [
            HistoryEvent(at, type_, item_id or "", str(order) if order else None, value)
            for at, type_, item_id, order, value in rows
        ]
        parts.append(theirs[standing(history, goal_types)])
    return pl.concat(parts)


def with_prompted(events: pl.DataFrame, impressions: pl.DataFrame, window: int) -> pl.DataFrame:
    """Add `prompted`: whether a list that butfor served brought the event about. If such events counted as what
    people do anyway, a model would learn its own habits.

    One is prompted if it names a recommendation, if it rewarded a pinned or boosted impression, or if it is the very
    first thing that its user did and rewarded any; and so are that user's events on that item for one more window.
    Others that reward an impression are not, as a good list shows what people were about to find by themselves.
    """
    events = events.sort("timestamp")
    rewarded = impressions.filter("served", "reward").select("user", "item", "timestamp", "promoted").sort("timestamp")
    is_first = pl.col("timestamp") == pl.min("timestamp").over("user")
    led = _soon_after(events, rewarded, window) & events.select(is_first).to_series()
    led |= _soon_after(events, rewarded.filter("promoted"), window)
    causes = events.filter(pl.col("named") | led)
    return events.with_columns(prompted=_soon_after(events, causes, window))


def _soon_after(events: pl.DataFrame, earlier: pl.DataFrame, window: int) -> pl.Series:
    """Whether each event is within a window after a row with its user and item. Both are in order of time."""
    joined = events.select("user", "item", "timestamp").join_asof(
        earlier.select("user", "item", since="timestamp"),
        left_on="timestamp",
        right_on="since",
        by=["user", "item"],
        tolerance=window,
        check_sortedness=False,
    )
    return joined["since"].is_not_null()
