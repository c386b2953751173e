"""From all that was refunded of an order so far to refunds that count once.

A later export repeats the earlier one's sum. So it is stored as copies of the refunds that the log has already, and
one more for the increase. The copies are duplicates, and count only if what they copy is taken back.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl

from butfor.log.history import DIGITS, ROUNDING
from butfor.log.reader import LogReader


def as_steps(log: LogReader, so_far: pl.DataFrame) -> pl.DataFrame:
    """With the same columns. Each step's `event_id` is its row's, and a number."""
    stored = log.orders(so_far["order_id"].to_list()).drop_nulls("value")
    sold = dict(stored.filter(pl.col("value") > 0).group_by("order_id").agg(pl.sum("value")).rows())
    refunds = stored.filter(pl.col("value") < 0).select("order_id", "item_id", "value", timestamp="sent_time")
    earlier = refunds.rows_by_key("order_id", named=True)
    steps = [
        row | step | {"event_id": f"{row['event_id']}-refund-{number}"}
        for row in so_far.iter_rows(named=True)
        for number, step in enumerate(
            _steps(row["value"] or -sold.get(row["order_id"], 0), earlier.get(row["order_id"], [])), 1
        )
    ]
    return pl.DataFrame(steps, so_far.schema)


def _steps(total: float, earlier: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Refunds are negative, and so is their total."""
    for refund in earlier:
        if (total := total - refund["value"]) > ROUNDING:  # this file is the older
            return
        yield refund
    if total < -ROUNDING:
        yield {"value": round(total, DIGITS)}
