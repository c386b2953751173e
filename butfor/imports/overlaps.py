"""Orders that are in several of the files of one import, as where each month's export goes back six weeks."""

import polars as pl

from butfor.files.reader import PART
from butfor.imports.staging import StagedRows

_COPY = pl.struct("order_id", PART).hash()  # the key of an order as one file has it
_STATUS_RANKS = {"unpaid": 0, "sold": 1, "refunded": 2, "cancelled": 3}  # how far an order has come


def drop_repeated_orders(rows: StagedRows) -> StagedRows:
    """Return the rows of several files of events, keeping only one file's copy of an order that more than one has.

    If the files give orders' statuses or refunds, the copy with the latest status is kept (unpaid, sold, refunded,
    then cancelled), and among equals the one with most refunded. Otherwise the files may be parts of one table, so a
    copy is left out only if another has exactly the same lines.
    """
    reader = rows.reader
    if reader.file_count == 1 or "order_id" not in reader.sources:
        return rows
    best_last = _summarise_copies(rows).sort(pl.col("rank").fill_null(_STATUS_RANKS["sold"]), "refunded", PART)
    identity = pl.struct("order", "first_item" if reader.has_any("status", "refunded") else "lines")
    repeats = best_last.filter(~identity.is_last_distinct())["copy"]
    if repeats.is_empty():
        return rows
    return rows.derive(frame.filter(~_COPY.is_in(repeats.implode())) for frame in rows.frames())


def _summarise_copies(rows: StagedRows) -> pl.DataFrame:
    """Return a row for each file's copy of each order, with hashes in place of text to save memory."""
    line_hash = pl.struct("item_id", "type", "timestamp", "quantity", "price", "value", "event_id").hash()
    by_frame = pl.concat(
        frame.drop_nulls("order_id")
        .group_by(copy=_COPY)
        .agg(
            pl.first(PART),
            order=pl.first("order_id").hash(),
            first_item=pl.first("item_id").hash(),  # it differs where a file was cut in the middle of the order
            lines=(line_hash % 2**40).sum(),  # the same in whatever order the lines come
            rank=pl.col("status").replace_strict(_STATUS_RANKS, default=None).max(),
            refunded=pl.col("refunded").abs().max(),
        )
        for frame in rows.frames()
    )
    return by_frame.group_by("copy").agg(
        pl.first(PART, "order", "first_item"), pl.sum("lines"), pl.max("rank", "refunded")
    )
