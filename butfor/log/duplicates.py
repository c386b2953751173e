"""Which events repeat what another origin brought first. Feedback is one origin, the webhook another, and each
import its own.

- A line of an order is known by its order, type and item. If some origin has only the order's total, by the first two.
- A refund is known by its order, or else its person, with its value and day.
- Any other event is known by its person, item, type, time and value.

Within one origin, equal rows all count. Of the last two kinds, an origin's nth copy repeats only another's nth.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, func, select, true

from butfor.database.frames import is_in_sorted
from butfor.database.rows import among
from butfor.log.sources import Sources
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

_KEYS_AT_ONCE = 200_000


def contested(log: Sources, *where: ColumnElement[bool]) -> Iterator[pl.DataFrame]:
    """COLUMNS of those of these events that could be, or have, a duplicate. In most logs they are few."""
    rows, no_order = select(*events.c[COLUMNS]).where(*where), events.c.order_id.is_(None)
    plain = no_order & (func.coalesce(events.c.value, 0) >= 0)
    for key, kind in (events.c.order_id, ~no_order), (events.c.sent_time, plain):
        shared = _shared(log, key, kind, *where).sort()
        for start in range(0, len(shared), _KEYS_AT_ONCE):
            keys = shared[start : start + _KEYS_AT_ONCE].to_list()
            near = key.between(keys[0], keys[-1]) if kind is plain else true()
            yield from log.frames(rows.where(kind, near, among(log.connection, key, keys)))
    yield from log.frames(rows.where(no_order, refunds()))


def _shared(log: Sources, key: ColumnElement[Any], *where: ColumnElement[bool]) -> pl.Series:
    """The values of a key that several origins have. Feedback's, which are most, only stream by."""
    query, is_feedback = select(key.label("key"), events.c.origin).where(*where), events.c.origin == 0
    others = pl.concat(log.in_bulk(query.where(~is_feedback))).sort("key")
    keys = others["key"]
    if keys.is_empty():
        return keys
    shared = [keys.filter((keys == keys.shift()) & (others["origin"] != others["origin"].shift()))]
    for frame in log.in_bulk(query.where(is_feedback)):
        shared.append(frame.filter(is_in_sorted(pl.col("key"), keys))["key"])
    return pl.concat(shared).unique()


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
