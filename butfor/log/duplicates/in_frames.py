"""This package's rule for duplicates in Polars, for many people's events. `in_history.py` has it in plain Python."""

import polars as pl

from butfor.log.views import WEBHOOK_ORIGIN
from butfor.times import DAY

# The columns of the view `events` that the rule needs, and the event's id.
DUPLICATE_COLUMNS = (
    "event_id",
    "user_id",
    "item_id",
    "type",
    "value",
    "order_id",
    "sent_time",
    "received_at",
    "origin",
    "beside_items",
)


def fingerprints_of(events: pl.DataFrame) -> pl.DataFrame:
    """Reduce events to the few numbers that `are_duplicates` needs, with a row for each event.

    The events have DUPLICATE_COLUMNS, though `event_id` may be missing, and their people and items are resolved. In the
    result, `key` is a hash that the same events share. `order` is a hash of the order and the type, for an order's line
    or total, and is otherwise null.
    """
    is_refund = (pl.col("value") < 0).fill_null(False)
    has_order = pl.col("order_id").is_not_null()
    event_type = pl.col("type").str.to_lowercase()
    day = pl.col("sent_time") // DAY

    refund_key = pl.struct("order_id", pl.when(~has_order).then("user_id"), "value", day).hash()
    line_key = pl.struct("order_id", event_type, "item_id").hash()
    other_key = pl.struct("user_id", "item_id", event_type, "sent_time", "value").hash()
    return events.select(
        "received_at",
        "origin",
        has_item=pl.col("item_id").is_not_null() | pl.col("beside_items").fill_null(False),
        order=pl.when(has_order & ~is_refund).then(pl.struct("order_id", event_type).hash()),
        key=pl.when(is_refund).then(refund_key).when(has_order).then(line_key).otherwise(other_key),
    )


def are_duplicates(fingerprints: pl.DataFrame) -> pl.Series:
    """Return whether each event repeats what another origin brought first, given the events' `fingerprints_of`.

    An origin is the feedback API, the webhook, or one import.
    """
    # Events that no other origin comes near are left out first, which spares most of the memory.
    group = pl.coalesce("order", "key")
    groups = fingerprints.group_by(group).agg(has_several_origins=pl.min("origin") < pl.max("origin"))
    contested_groups = groups.filter("has_several_origins")["order"]
    contested = fingerprints.with_row_index().filter(group.is_in(contested_groups.implode()))

    is_line = pl.col("order").is_not_null()
    orders_by_origin = contested.filter(is_line).group_by("order", "origin").agg(pl.col("has_item").any())
    orders_with_only_a_total = orders_by_origin.filter(~pl.col("has_item"))["order"]
    is_known_by_order_alone = pl.col("order").is_in(orders_with_only_a_total.implode())

    copy_number = pl.when(is_line).then(0).otherwise(pl.col("key").cum_count().over("key", "origin"))
    repeats = (
        contested.sort("received_at", pl.col("origin") == WEBHOOK_ORIGIN, "origin", maintain_order=True)
        .with_columns(key=pl.when(is_known_by_order_alone).then("order").otherwise("key"))
        .with_columns(copy_number=copy_number)
        .filter(pl.col("origin") != pl.col("origin").first().over("key", "copy_number"))
    )
    return pl.repeat(False, fingerprints.height, eager=True).scatter(repeats["index"].sort(), True)
