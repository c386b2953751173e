"""Which events repeat what another origin brought first. Feedback is one origin, the webhook another, and each
import its own.

- A line of an order is known by its order, type and item. If some origin has only the order's total, by the first two.
- A refund is known by its order, or else its person, with its value and day.
- Any other event is known by its person, item, type, time and value.

Within one origin, equal rows all count. Of the last two kinds, an origin's nth copy repeats only another's nth.
"""

from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, CompoundSelect, func, select, union_all

from butfor.log.views import events, refunds
from butfor.times import DAY

COLUMNS = (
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


def contested(*where: ColumnElement[bool]) -> CompoundSelect[Any]:
    """COLUMNS of those of these events that could be, or have, a duplicate. In most logs they are few."""
    origin, no_order = events.c.origin, events.c.order_id.is_(None)

    def shared(column: ColumnElement[object], among: ColumnElement[bool]) -> ColumnElement[bool]:
        by_several = select(column).where(*where, among).group_by(column).having(func.min(origin) < func.max(origin))
        return among & column.in_(by_several.correlate(None))

    kinds = (
        shared(events.c.order_id, ~no_order),
        shared(events.c.sent_time, no_order & (func.coalesce(events.c.value, 0) >= 0)),
        no_order & refunds(),
    )
    return union_all(*(select(*events.c[COLUMNS]).where(*where, kind) for kind in kinds))


def fingerprints(rows: pl.DataFrame) -> pl.DataFrame:
    """What `are_duplicates` needs of events with COLUMNS, in little room. Their ids must be resolved."""
    is_refund, has_order = (pl.col("value") < 0).fill_null(False), pl.col("order_id").is_not_null()
    type_, day = pl.col("type").str.to_lowercase(), pl.col("sent_time") // DAY
    return rows.select(
        "received_at",
        "origin",
        has_item=pl.col("item_id").is_not_null() | pl.col("beside_items").fill_null(False),
        order=pl.when(has_order & ~is_refund).then(pl.struct("order_id", type_).hash()),
        key=pl.when(is_refund)
        .then(pl.struct("order_id", pl.when(~has_order).then("user_id"), "value", day).hash())
        .when(has_order)
        .then(pl.struct("order_id", type_, "item_id").hash())
        .otherwise(pl.struct("user_id", "item_id", type_, "sent_time", "value").hash()),
    )


def are_duplicates(prints: pl.DataFrame) -> pl.Series:
    """For each of these fingerprints."""
    is_line = pl.col("order").is_not_null()
    # Rows that no other origin comes near are left out first, which spares most of the memory.
    group = pl.coalesce("order", "key")
    shared = prints.group_by(group).agg(several=pl.min("origin") < pl.max("origin")).filter("several")["order"]
    rivals = prints.with_row_index().filter(group.is_in(shared.implode()))

    origins = rivals.filter(is_line).group_by("order", "origin").agg(pl.col("has_item").any())
    only_a_total = pl.col("order").is_in(origins.filter(~pl.col("has_item"))["order"].implode())
    repeats = (
        rivals.sort("received_at", pl.col("origin") < 0, "origin", maintain_order=True)
        .with_columns(key=pl.when(only_a_total).then("order").otherwise("key"))
        .with_columns(nth=pl.when(is_line).then(0).otherwise(pl.col("key").cum_count().over("key", "origin")))
        .filter(pl.col("origin") != pl.col("origin").first().over("key", "nth"))
    )
    return pl.repeat(False, prints.height, eager=True).scatter(repeats["index"].sort(), True)
