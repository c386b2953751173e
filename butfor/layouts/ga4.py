"""The layout of Google Analytics 4's export to BigQuery, either nested or with its `items` unnested."""

import polars as pl

from butfor.files.layout import Layout, cell, word
from butfor.layouts.event_types import GA4, NOT_DONE


def _of_item(name: str) -> pl.Expr:
    """Return a field of an event's item, whether the export is nested or not."""
    return cell(f"items.{name}", name)


def _of_order(name: str) -> pl.Expr:
    """Return a field of an event's order, whether the export is nested or not."""
    return cell(f"ecommerce.{name}", name)


_IS_SALE = word("event_name") == "purchase"
_IS_REFUND = word("event_name") == "refund"
_ITEM_VALUE = pl.when(_IS_SALE).then(_of_item("item_revenue")).when(_IS_REFUND).then(_of_item("item_refund"))
_ORDER_TOTAL = pl.when(_IS_SALE).then(_of_order("purchase_revenue")).when(_IS_REFUND).then(_of_order("refund_value"))

EVENTS = Layout(
    name="ga4",
    kind="events",
    signs=["event_name", "user_pseudo_id"],
    blanks=["(not set)"],
    columns={
        "anonymous_id": cell("user_pseudo_id"),
        "item_id": _of_item("item_id"),
        "type": cell("event_name"),
        "timestamp": cell("event_timestamp"),
        "order_id": pl.when(_IS_SALE | _IS_REFUND).then(_of_order("transaction_id")),
        "quantity": _of_item("quantity"),
        "price": _of_item("price"),
        "value": _ITEM_VALUE,
        # The order's total is used only where its items have no amounts.
        "order_value": pl.when(pl.coalesce(_ITEM_VALUE, _of_item("price")).is_null()).then(_ORDER_TOTAL),
    },
    skip=word("event_name").is_in(NOT_DONE) | pl.coalesce(_of_item("item_id"), _ITEM_VALUE, _ORDER_TOTAL).is_null(),
    types=GA4,
    repeats_orders=True,  # a purchase is sent again when the page after the checkout is loaded again
)
