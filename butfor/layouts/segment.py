"""Segment's and RudderStack's calls by the e-commerce spec: as they were sent, or as a warehouse's table has them."""

import polars as pl

from butfor.files.layout import Layout, cell, word
from butfor.layouts.event_types import NOT_DONE, SEGMENT


def _property(*names: str) -> pl.Expr:
    return cell(*(prefix + name for name in names for prefix in ("properties.", "")))


_EVENT = word("event").str.replace_all(r"\s", "_")
_IS_MONEY = _EVENT.is_in([name for name, type_ in SEGMENT.items() if type_ in ("purchase", "refund")])
_ITEM = _property("products.product_id", "products.id", "products.sku", "product_id", "sku")

CALLS = Layout(
    name="segment",
    kind="events",
    signs=["anonymousId|userId", "event|type", "messageId|properties|event_text"],
    unless="item_id",
    columns={
        "user_id": cell("userId"),
        "anonymous_id": cell("previousId", "anonymousId"),
        "item_id": _ITEM,
        "type": cell("event"),
        "event_id": cell("messageId", "id"),
        "timestamp": cell("timestamp", "originalTimestamp", "receivedAt"),
        "order_id": pl.when(_IS_MONEY).then(_property("order_id", "orderId")),
        "recommendation_id": _property("recommendation_id"),
        "quantity": pl.when(_IS_MONEY).then(_property("products.quantity", "quantity")),
        "price": pl.when(_IS_MONEY).then(_property("products.price", "price")),
        "value": None,
        "order_value": pl.when(_IS_MONEY).then(_property("subtotal", "revenue", "total", "value")),
        "currency": _property("currency"),
    },
    skip=_EVENT.is_null() | _EVENT.is_in(NOT_DONE) | (_ITEM.is_null() & ~_IS_MONEY),
    types=SEGMENT,
)
