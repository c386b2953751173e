"""Finding the events that could be or have a duplicate, so that the rule need not hold the whole log in memory."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, select

from butfor.database.frames import is_in_sorted
from butfor.database.rows import among
from butfor.log.duplicates.in_frames import DUPLICATE_COLUMNS
from butfor.log.sources import LogSources
from butfor.log.views import FEEDBACK_ORIGIN, events, no_refunds, refunds

_KEYS_AT_ONCE = 200_000


def read_candidates(log: LogSources, *where: ColumnElement[bool]) -> Iterator[pl.DataFrame]:
    """Yield DUPLICATE_COLUMNS of the events that pass `where` and could be or have a duplicate.

    An origin is the feedback API, the webhook, or one import. The candidates are the events whose order several origins
    have; and of those with no order, all refunds, and the events whose time several origins have. In most logs they are
    few.
    """
    query = select(*events.c[DUPLICATE_COLUMNS]).where(*where)
    has_no_order = events.c.order_id.is_(None)

    for order_ids in _in_chunks(_contested_values(log, events.c.order_id, ~has_no_order, *where)):
        of_orders = among(log.connection, events.c.order_id, order_ids)
        yield from log.scan(query.where(~has_no_order, of_orders)).chunks()

    is_plain = has_no_order & no_refunds()
    for times in _in_chunks(_contested_values(log, events.c.sent_time, is_plain, *where)):
        in_period = events.c.sent_time.between(times[0], times[-1])  # so that other days' files are passed over
        at_times = among(log.connection, events.c.sent_time, times)
        yield from log.scan(query.where(is_plain, in_period, at_times)).chunks()

    yield from log.scan(query.where(has_no_order, refunds())).chunks()


def _contested_values(log: LogSources, column: ColumnElement[Any], *where: ColumnElement[bool]) -> pl.Series:
    """Return the values of a column that several origins have, in ascending order."""
    query = select(column.label("key"), events.c.origin).where(*where)
    is_feedback = events.c.origin == FEEDBACK_ORIGIN
    others = pl.concat(log.scan(query.where(~is_feedback)).in_bulk()).sort("key")
    keys = others["key"]
    if keys.is_empty():
        return keys
    origins = others["origin"]
    parts = [keys.filter((keys == keys.shift()) & (origins != origins.shift()))]
    # Feedback's values, which are most of them, only stream by.
    for frame in log.scan(query.where(is_feedback)).in_bulk():
        parts.append(frame.filter(is_in_sorted(pl.col("key"), keys))["key"])
    return pl.concat(parts).unique().sort()


def _in_chunks(values: pl.Series) -> Iterator[list[Any]]:
    for start in range(0, len(values), _KEYS_AT_ONCE):
        yield values[start : start + _KEYS_AT_ONCE].to_list()
