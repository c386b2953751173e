"""WooCommerce's export of products. It has none of orders, so those are as its REST API gives them, as the table
`wc_order_product_lookup` has them, or as the exporters of AlgolPlus, SkyVerge and WebToffee write them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import polars as pl

from butfor.files.cells import Cells, parse_json
from butfor.files.layout import Layout, all_of, cell, meaning, todays_price, word

_IS_VARIATION = word("Type").str.contains("variation").fill_null(False)
_ON_SALE = all_of(
    meaning(word("Published").str.strip_prefix("'"), true="1", false="0|-1|2"),  # private, draft and pending
    meaning(word("In stock?"), true="1|backorder", false="0"),
)

PRODUCTS = Layout(
    name="woocommerce",
    kind="items",
    signs=["ID|SKU", "Visibility in catalog|Regular price", "Published|In stock?|Type"],
    columns={
        "item_id": cell("ID", "SKU"),
        "alias_ids": pl.concat_list(cell("SKU"), cell("ID")),
        "value": todays_price(
            *map(cell, ("Regular price", "Sale price", "Date sale price starts", "Date sale price ends"))
        ),
        "available": pl.when(~_IS_VARIATION).then(
            all_of(_ON_SALE, meaning(word("Visibility in catalog"), true="visible|catalog|search", false="hidden"))
        ),
        "variant_available": pl.when(_IS_VARIATION).then(_ON_SALE),
        "parent": pl.when(_IS_VARIATION).then(cell("Parent").fill_null("none")),
        "parent_names": pl.concat_list("id:" + cell("ID"), cell("SKU")),
    },
    lists={r"Categories|Tags|Brands|Images|Attribute \d+ value\(s\)": ","},
)


def _members(packed: object) -> Iterator[object]:
    """Of a list, which may be JSON, or packed as `name:Mug|quantity:2;name:Tray|quantity:1`."""
    if isinstance(packed, str) and packed[:1] in ("[", "{"):
        with suppress(ValueError):
            packed = parse_json(packed)
    if not isinstance(packed, str):
        yield from packed if isinstance(packed, list) else [packed] * bool(packed)
    elif packed:
        for member in re.split(r"(?<!\\);(?=(?:id|name|amount):)", packed):
            pairs = (re.split(r"(?<!\\):", pair, maxsplit=1) for pair in re.split(r"(?<!\\)\|", member))
            yield {pair[0]: re.sub(r"\\([:|;])", r"\1", pair[1]) for pair in pairs if len(pair) == 2}


def _lists(cells: Cells, pattern: str) -> list[list[object]] | None:
    columns = [cells.nested(header) for header in cells.headers if re.fullmatch(pattern, header)]
    return [list(chain.from_iterable(map(_members, row))) for row in zip(*columns, strict=True)] if columns else None


def _lines(cells: Cells) -> Sequence[object] | None:
    has_a_row_for_each = "item_product_id" in cells.headers
    return None if has_a_row_for_each else _lists(cells, r"line_items|line_item_\d+")


def _refunded(cells: Cells) -> Sequence[object] | None:
    if (refunds := _lists(cells, "refunds|refund_items")) is None:
        return None
    amounts = [[str(r.get("amount") or r.get("total")) for r in each if isinstance(r, dict)] for each in refunds]
    sums = pl.Series(amounts, dtype=pl.List(pl.String)).cast(pl.List(pl.Float64), strict=False).list.sum()
    return sums.cast(pl.String).to_list()


_CUSTOMER = cell("customer_id", "Customer User ID", "customer_user")  # 0 is a guest
_ITEM = cell(
    *("line_items.product_id", "item_product_id", "Product Id", "line_items.sku", "item_sku", "SKU"),
    none=["0", "unknown_product"],  # of a product that has been deleted
)
_QUANTITY = cell("line_items.quantity", "item_quantity", "product_qty", "Quantity", "Quantity (- Refund)")
_STATUS = word("status", "Order Status", "post_status").str.strip_prefix("wc-")

ORDERS = Layout(
    name="woocommerce",
    kind="events",
    signs=[
        "order_id|Order Number|id",
        "status|Order Status|post_status|product_net_revenue",
        "line_items|line_item_1|item_product_id|product_net_revenue|Item Cost|Email (Billing)|billing_email|"
        "Customer User ID|customer_user",
    ],
    unless="user_id",
    unpacked={"line_items": _lines, "sum of refunds": _refunded},
    columns={
        "user_id": pl.when(_CUSTOMER.is_null())
        .then(cell("Email (Billing)", "billing_email", "customer_email"))
        .otherwise(_CUSTOMER.replace("0", None)),
        "item_id": _ITEM,
        "type": None,
        "order_id": cell("order_id", "Order Number", "id"),
        "timestamp": cell("date_created_gmt", "order_date", "date_created", "date", "created_at"),
        "quantity": _QUANTITY,
        "price": cell("Item Cost"),
        "value": cell(
            "line_items.total", "item_total", "product_net_revenue", "Order Line Total", "Order Line (w/o tax)"
        ),
        "order_value": cell("Order Subtotal Amount"),
        "order_discount": cell("Cart Discount Amount"),
        "refunded": cell("refunded_total", "total_refunded", "Order Refund Amount", "sum of refunds"),
        "status": pl.when(_STATUS.is_in(["cancelled", "trash"]))
        .then(pl.lit("cancelled"))
        .when(_STATUS.str.contains("^(failed|pending|pending payment)$|draft"))
        .then(pl.lit("unpaid"))
        .when(_STATUS == "refunded")
        .then(pl.lit("refunded")),
    },
    skip=pl.coalesce(_ITEM, _QUANTITY).is_null() & cell("Coupon Code").is_not_null(),  # a further coupon's row
    inherited=("Order Number", r"Order (Number|ID|Date)|Customer User ID|Email \(Billing\)"),
)
