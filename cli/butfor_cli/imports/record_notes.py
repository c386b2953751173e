"""What to point out about a file of items or users."""

import re
from collections.abc import Iterator

import polars as pl

from butfor.files.arranging import TOTAL
from butfor.files.headers import plain
from butfor.imports.records import ItemCounts
from butfor.imports.snapshots import Withdrawal
from butfor.imports.staging import Staged
from butfor.imports.variants import Products
from butfor.layouts import shopify
from butfor_cli.imports.notes import some

ALARMING_SHRINK = 0.3

_DRESSED_NUMBER = r"^[$€£¥]\s?\d|^\d[\d.,\s]*(?:[$€£¥%]|[A-Z]{3}|kg|cm)$|^\+\d{1,6}$|^\d[\d.]*[,\s][\d.,\s]*\d$"
_STOCK_OR_STATUS = re.compile(
    r"stock(?!code|id|no)|status|availab|inventory|soldout|discontinued|visib|hidden|onhand"
    r"|^(is|in|un)?(published|active|enabled|disabled|online|live|draft|archived|deleted|qty|quantity|state)$"
)


def about_records(rows: Staged) -> Iterator[str]:
    """Cells that are stored as text, although they look like more."""
    notes, cell = {}, pl.col("cells")
    for frame in rows.frames():
        ids = frame.to_series()
        for id_ in ids.filter(ids.str.contains(TOTAL)).head(1):
            notes[ids.name] = f"The row {id_!r} is read as an id. If it sums the others, remove it."
        cells = (
            frame.select("names", "cells")
            .explode("names", "cells")
            .filter(~pl.col("names").is_in(rows.reader.options.lists))
        )
        for name, text in cells.filter(cell.str.contains(_DRESSED_NUMBER)).unique("names", keep="first").rows():
            notes[name] = (
                f"In {name}, {text[:60]!r} is read as text, so no filter by range passes it. Write numbers as 1234.5, "
                "or say --decimal point or --decimal comma."
            )
        for name, text in cells.filter(cell.str.contains(r"^\[.*' '.*\]$")).unique("names", keep="first").rows():
            notes[name] = f'{text[:60]!r} is read as one text. Write a list as ["a", "b"].'
    yield from sorted(notes.values())[:10]


def about_products(products: Products) -> Iterator[str]:
    """What may let the wrong items be shown."""
    reader = products.rows.reader
    is_understood = reader.layout and reader.sources.keys() & {"available", "variant_available"}
    suspects = [header for header in reader.others if _STOCK_OR_STATUS.search(plain(header[:200]))]
    if suspects and not is_understood:
        yield (
            f"{some(suspects)}: this looks like stock or status, but is stored only as an attribute, and makes no item "
            f"unavailable. If it should, say --column 'available={suspects[0]}'."
        )
    says_stock = any(frame.to_series().is_not_null().any() for frame in products.rows.frames(["variant_available"]))
    if reader.layout is shopify.PRODUCTS and not says_stock:
        yield "The file has no quantities, so it makes no product sold out. Import the export of inventory after it."
    if len(products.orphans):
        yield f"Variants of no product in the file are never shown: {some(products.orphans.to_list(), 5)}."
    if products.disputed:
        kept = [f"{alias!r} means {item_id!r}" for alias, item_id in products.disputed.items()]
        yield f"Some ids belong to several items, and stay with one: {some(kept, 5)}."


def about_changes(counts: ItemCounts, withdrawn: Withdrawal | None, import_id: int | None) -> Iterator[str]:
    """`import_id` is that of a snapshot that was stored."""
    if counts.absorbed:
        yield f"{counts.absorbed:,} ids that were items of their own are aliases in this file, and mean their items."
    if withdrawn and len(withdrawn.item_ids) + counts.sold_out > ALARMING_SHRINK * withdrawn.of:
        sold_out = f", and marks {counts.sold_out:,} more as unavailable" * (counts.sold_out > 0)
        cure = f"take it back with `butfor imports undo {import_id}`" if import_id else "do not import it"
        yield (
            f"WARNING: this snapshot withdraws {withdrawn}{sold_out}. If the file was cut short, {cure}. "
            f"--max-shrink {ALARMING_SHRINK} refuses one that lacks so many."
        )
