"""Orders that are in several of the files of one import, as where each month's export goes back six weeks."""

import polars as pl

from butfor.files.reader import PART
from butfor.imports.staging import Staged

_COPY = pl.struct("order_id", PART).hash()  # an order as one file has it
_PROGRESS = {"unpaid": 0, "sold": 1, "refunded": 2, "cancelled": 3}


def with_each_order_once(rows: Staged) -> Staged:
    """Of exports that say what became of an order, the one counts in which it has come furthest. Other files may be
    parts of one table, so there only a copy of all the order's lines is left out."""
    if rows.reader.parts == 1 or "order_id" not in rows.reader.sources:
        return rows
    is_export = rows.reader.sources.keys() & {"status", "refunded"}
    line = pl.struct("item_id", "type", "timestamp", "quantity", "price", "value", "event_id").hash()
    pieces = (
        frame.drop_nulls("order_id")
        .group_by(copy=_COPY)
        .agg(
            pl.first(PART),
            order=pl.first("order_id").hash(),
            first_item=pl.first("item_id").hash(),  # differs where a file was cut in the middle of the order
            lines=(line % 2**40).sum(),
            progress=pl.col("status").replace_strict(_PROGRESS, default=None).max(),
            refunded=pl.col("refunded").abs().max(),
        )
        for frame in rows.frames()
    )
    copies = (
        pl.concat(pieces)
        .group_by("copy")
        .agg(pl.first(PART, "order", "first_item"), pl.sum("lines"), pl.max("progress", "refunded"))
        .sort(pl.col("progress").fill_null(_PROGRESS["sold"]), "refunded", PART)
    )
    repeats = copies.filter(~pl.struct("order", "first_item" if is_export else "lines").is_last_distinct())["copy"]
    if repeats.is_empty():
        return rows
    return rows.restaged(frame.filter(~_COPY.is_in(repeats.implode())) for frame in rows.frames())
