"""From the rows of a file of events to the events themselves: their types, their guests and their money."""

from collections.abc import Collection

import polars as pl

from butfor.files.reader import LINE, PART, ROW, SKIPPED, FileReader
from butfor.ids import MAX_ID_LENGTH
from butfor.imports.staging import Staged
from butfor.log.history import DIGITS
from butfor.settings import Settings

COLUMNS = (
    *("user_id", "anonymous_id", "item_id", "type", "value", "timestamp"),
    *("event_id", "order_id", "recommendation_id"),
)
# Marks a row that has all that was refunded of its order so far; with no value, of an order that was cancelled.
SO_FAR = "so_far"

_REFUND_TYPES = r"(?i)^(refund|return)(s|ed)?$"
_RECORD = pl.col(PART).cast(pl.Int64) * 2**40 + pl.col(LINE)  # the members of one list share it


def as_events(rows: Staged, type_: str | None, settings: Settings) -> Staged:
    """They have COLUMNS, LINE, ROW and SO_FAR. `type_` is for rows that name none."""
    reader = rows.reader
    whole_orders = reader.sources.keys() & {"order_value", "refunded", "status"} or _repeats_orders(reader)
    frames = rows.grouped("order_id") if whole_orders else rows.frames()
    lines = (_as_lines(frame.filter(~pl.col(SKIPPED)), reader, type_, settings) for frame in frames)
    events = (_as_orders(frame, reader) for frame in lines) if whole_orders else lines
    return rows.restaged(frame.select(*COLUMNS, LINE, ROW, SO_FAR) for frame in events)


def are_orders(reader: FileReader) -> bool:
    """Whether a file's rows are purchases, if they have an order and no type."""
    return "order_id" in reader.sources and bool(reader.sources.keys() & {"quantity", "order_value", "status"})


def _repeats_orders(reader: FileReader) -> bool:
    return bool(reader.layout and reader.layout.repeats_orders)


def _as_lines(rows: pl.DataFrame, reader: FileReader, type_: str | None, settings: Settings) -> pl.DataFrame:
    """Each row by itself."""
    quantity, order, event_id = pl.col("quantity"), pl.col("order_id"), pl.col("event_id")
    is_return = (quantity < 0).fill_null(False)
    is_order = order.is_not_null() & are_orders(reader)
    product = quantity.fill_null(1) * pl.col("price") - pl.col("discount").fill_null(0)
    is_credit = is_return | (is_order & (pl.coalesce("value", product) < 0))
    assumed = (
        pl.when(is_credit).then(pl.lit("refund")).when(is_order).then(pl.lit("purchase")).otherwise(pl.lit("click"))
    )
    rows = rows.with_columns(type=_types(reader, settings).fill_null(pl.lit(type_) if type_ else assumed))

    is_refund, goals = pl.col("type").str.contains(_REFUND_TYPES), {"purchase", *settings.goal_events}
    is_money = is_return | is_refund | _is_of(goals)
    value = pl.coalesce("value", pl.when(is_money).then(product.round(DIGITS)))
    # A plain file's own value keeps its sign, which a warning points out.
    is_negative = is_return | (is_refund & (pl.col("value").is_null() | (reader.layout is not None)))
    rows = rows.with_columns(value=pl.when(is_negative).then(0 - value.abs()).otherwise(value), is_refund=is_refund)
    if reader.follows_paths:  # the members of a list share their row's id
        call = pl.struct(event_id, _RECORD)
        numbered = pl.format("{}:{}", event_id, pl.int_range(1, pl.len() + 1).over(call))
        rows = rows.with_columns(event_id=pl.when(call.is_duplicated()).then(numbered).otherwise(event_id))
    return rows.with_columns(
        pl.lit(False).alias(SO_FAR),
        # Only a negative value makes a refund of a purchase.
        type=pl.when(is_return & (pl.col("value").fill_null(0) == 0)).then(pl.lit("refund")).otherwise("type"),
        user_id=pl.coalesce("user_id", "anonymous_id", ("guest:" + order).str.head(MAX_ID_LENGTH)),
        anonymous_id=pl.when(pl.col("anonymous_id").ne_missing(pl.col("user_id"))).then("anonymous_id"),
    )


def _types(reader: FileReader, settings: Settings) -> pl.Expr:
    """In butfor's words, but for those that the settings name as they are."""
    sent = pl.col("type")
    if not (reader.layout and reader.layout.types):
        return sent
    known = sent.str.to_lowercase().str.replace_all(r"\s", "_").replace_strict(reader.layout.types, default=None)
    return pl.when(_is_of([*settings.reward_events, *settings.goal_events])).then(sent).otherwise(known.fill_null(sent))


def _is_of(types: Collection[str]) -> pl.Expr:
    return pl.col("type").str.to_lowercase().is_in([each.lower() for each in types])


def _as_orders(lines: pl.DataFrame, reader: FileReader) -> pl.DataFrame:
    """What takes all of an order's lines. Any one of them may say what holds for the order."""
    record = pl.when(pl.col("order_id").is_null() | reader.follows_paths).then(_RECORD)
    lines = lines.with_columns(
        record=record, order=pl.struct("order_id", pl.when(pl.col("order_id").is_null()).then(_RECORD)).hash()
    )
    if _repeats_orders(reader):
        first = pl.struct("timestamp", "record").sort_by("timestamp", ROW).first().over("order", "type")
        lines = lines.filter((pl.col("type") != "purchase") | pl.struct("timestamp", "record").eq_missing(first))
    lines = lines.with_columns(
        pl.col("status", "refunded", "refunded_at").drop_nulls().first().over("order"),
        report=pl.struct("order", "is_refund", "record").hash(),
    )
    if "order_value" in reader.sources:
        lines = _adding_up(lines)

    status, sold = pl.col("status").fill_null("sold"), pl.col("value").clip(lower_bound=0).sum().over("order")
    # What was refunded includes shipping and tax, which are no part of the lines.
    amount = pl.when(status == "refunded").then(sold).otherwise(pl.col("refunded").abs().clip(upper_bound=sold))
    refunds = (
        lines.with_columns(value=pl.when(status != "cancelled").then(-amount.round(DIGITS)))
        .filter(
            pl.col("order").is_first_distinct(), status != "unpaid", (pl.col("value") < 0) | (status == "cancelled")
        )
        .with_columns(
            pl.lit(None, pl.String).alias("item_id"),
            pl.lit(None, pl.String).alias("event_id"),
            pl.lit(True).alias(SO_FAR),
            type=pl.lit("refund"),
            timestamp=pl.coalesce("refunded_at", "timestamp"),
        )
        .drop_nulls("order_id")
    )
    return pl.concat([lines.filter(~status.is_in(["unpaid", "cancelled"])), refunds]).sort(ROW, maintain_order=True)


def _adding_up(lines: pl.DataFrame) -> pl.DataFrame:
    """Lines share their order's discount in proportion, and if they have no values, its total. They are raised only in
    an order with a refund, as some exports take the returned units off them."""
    stated = pl.col("order_value").abs() - pl.col("order_discount").abs().fill_null(0)
    lines = lines.with_columns(
        total=stated.drop_nulls().first().over("report"),
        gross=pl.col("value").abs().sum().over("report"),
        count=pl.len().over("report"),
    )
    total, gross, is_refunded = pl.col("total"), pl.col("gross"), pl.col("refunded").fill_null(0) != 0
    value = (
        pl.when(total.is_null())
        .then("value")
        .when(gross == 0)
        .then(total / pl.col("count") * (1 - 2 * pl.col("is_refund")))
        .when((total < gross) | is_refunded)
        .then(pl.col("value") * total / gross)
        .otherwise("value")
    )
    return lines.with_columns(value=value.round(DIGITS))
