"""Turning the total that has been refunded of an order so far into refunds that each count once.

A later export repeats the earlier one's total. So a total is stored as copies of the refunds that the log has already,
and one more refund for the increase. The copies are duplicates, and count only if the import that they copy is undone.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl

from butfor.log.money import DIGITS, ROUNDING
from butfor.log.reader import LogReader


def split_cumulative_refunds(log: LogReader, totals: pl.DataFrame) -> pl.DataFrame:
    """Split each order's total of refunds into copies of the refunds in the log, and one more for any increase.

    `totals` has an event for each order, whose negative value is all that has been refunded so far. An event with no
    value refunds all that the log says was sold. The copies count only if the import that they copy is undone.
    The result has the same columns. Each refund's `event_id` is its total's, followed by `-refund-` and a number.
    """
    stored = log.orders(totals["order_id"].to_list()).drop_nulls("value")
    sold_by_order = dict(stored.filter(pl.col("value") > 0).group_by("order_id").agg(pl.sum("value")).rows())
    stored_refunds = stored.filter(pl.col("value") < 0).select("order_id", "item_id", "value", timestamp="sent_time")
    refunds_by_order = stored_refunds.rows_by_key("order_id", named=True)

    refunds = []
    for event in totals.iter_rows(named=True):
        order_id = event["order_id"]
        total = event["value"] or -sold_by_order.get(order_id, 0)
        for number, fields in enumerate(_split_total(total, refunds_by_order.get(order_id, [])), 1):
            refunds.append(event | fields | {"event_id": f"{event['event_id']}-refund-{number}"})
    return pl.DataFrame(refunds, totals.schema)


def _split_total(total: float, stored_refunds: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yield the stored refunds that a total covers, and then the rest of it. All the amounts are negative."""
    remainder = total
    for refund in stored_refunds:
        remainder -= refund["value"]
        if remainder > ROUNDING:  # the file is older than this refund
            return
        yield refund
    if remainder < -ROUNDING:
        yield {"value": round(remainder, DIGITS)}
