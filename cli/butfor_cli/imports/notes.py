"""What is legal in a file, but may not be what the person meant."""

import re
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from butfor.catalogue.catalogue import Catalogue
from butfor.files.headers import plain
from butfor.files.reader import SKIPPED, FileReader
from butfor.imports.orders import SO_FAR, are_orders
from butfor.imports.staging import Staged
from butfor.log.event import is_of
from butfor.log.person import MAX_LINKS
from butfor.settings import Settings

LEAST_OVERLAP = 0.2  # of the ids of the file or of the catalogue, whichever has fewer


def some(names: Collection[str], most: int = 12) -> str:
    """As a list in a sentence."""
    return ", ".join(list(names)[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)


def about_any_file(rows: Staged) -> Iterator[str]:
    """How it was read, and what is odd in its ids."""
    reader = rows.reader
    if reader.layout:
        passed = f", passing over {reader.skipped:,} rows that are no {reader.kind.name[:-1]}" * (reader.skipped > 0)
        yield f"Read it in the layout {reader.layout.name}{passed}."
    elif reader.skipped:
        yield f"Passed over {reader.skipped:,} rows of totals."
    if reader.rejected:
        heading = f"Left out {reader.rejected:,} bad rows, the first of them:"
        yield "\n  ".join([heading, *reader.faults])
        if not reader.kind.has_attributes:
            yield "Undo this import before loading a repaired file, or its good rows count twice."
    if not reader.layout:
        if reader.others and not reader.kind.has_attributes:
            yield f"Ignored the columns {some(reader.others, 30)}."
        found = {name: headers[0] for name, headers in reader.sources.items() if name not in reader.options.columns}
        if guessed := [f"{header} as {name}" for name, header in found.items() if header != name]:
            yield f"Read {', '.join(guessed)}."
    yield from _in_ids(rows)
    if {"user_id", "anonymous_id"} <= reader.sources.keys():
        yield from _in_links(rows)


def _in_ids(rows: Staged) -> Iterator[str]:
    for name in sorted(rows.reader.sources.keys() & {"user_id", "anonymous_id", "item_id"}):
        ids = rows.distinct(name)
        for id_ in ids.filter(ids.str.contains("^ | $")).head(1):
            yield f"Ids are kept exactly, so the spaces in {name} {id_!r} are part of it."
        for id_ in ids.filter(ids.str.contains(r"^\d+\.0$|^\d\.\d+[eE]\+\d+$")).head(1):
            cure = f" --integer-ids reads it as {id_[:-2]}." * id_.endswith(".0")
            yield f"Ids are kept exactly, but {name} {id_!r} looks like one that a program has saved as a number.{cure}"


def _in_links(rows: Staged) -> Iterator[str]:
    pairs = pl.concat(frame.drop_nulls().unique() for frame in rows.frames(["user_id", "anonymous_id"])).unique()
    for user_id, count in pairs["user_id"].value_counts(sort=True).head(1).rows():
        if count > MAX_LINKS:
            yield (
                f"The user {user_id!r} has {count:,} anonymous ids, and only {MAX_LINKS} are linked. "
                "If that is how the file marks a guest, leave the cell empty."
            )


def about_overlap(item_ids: pl.Series, catalogue: Catalogue) -> Iterator[str]:
    """A file's items and the catalogue's may go by different ids, such as SKUs and product numbers."""
    if not len(listed := catalogue.current.nonzero()[0]) or item_ids.is_empty():
        return
    known = np.concatenate([catalogue.knows(chunk["id"].to_list()) for chunk in item_ids.to_frame("id").iter_slices()])
    if known.sum() < LEAST_OVERLAP * min(len(item_ids), len(listed)):
        yield (
            f"The file's item ids barely overlap with the catalogue's: {known.sum():,} of its {len(item_ids):,} are "
            f"there. It has {item_ids.filter(~known)[0]!r}, and the catalogue {catalogue.ids[listed[0]]!r}. "
            "Unless these are new, choose another column with --column item_id=HEADER, or give the items alias_ids."
        )


def assumed_of_events(reader: FileReader, type_: str | None) -> dict[str, str]:
    """What stands in each column that a file of events lacks."""
    assumed = {
        "user_id": "the anonymous id" if "anonymous_id" in reader.sources else "guest:<order_id>",
        "type": type_ or ("purchase, or refund if negative" if are_orders(reader) else "click"),
        "value": "quantity × price, for goal events and refunds" if "price" in reader.sources else "none",
        "timestamp": "the time of the import",
    }
    return {name: what for name, what in assumed.items() if name not in reader.sources}


def about_events(rows: Staged, events: Staged, settings: Settings, type_: str | None) -> Iterator[str]:
    """`events` are those that the `rows` come to."""
    if not rows.rows:
        return
    yield from _in_columns(rows.reader, type_)
    yield from _in_rows(rows)
    types = set(events.distinct("type"))
    if types and not any(is_of(each, settings.reward_events) for each in types):
        yield (
            f"None of these events' types ({', '.join(sorted(types)[:10])}) is in BUTFOR_REWARD_EVENTS "
            f"({','.join(settings.reward_events)}), so they count as history, but reward no impression."
        )
    is_refund, value = pl.col("type").str.contains("(?i)refund|return") & ~pl.col(SO_FAR), pl.col("value")
    is_priced = bool(rows.reader.sources.keys() & {"value", "price"})
    is_sale = pl.col("type").str.to_lowercase().is_in([each.lower() for each in settings.goal_events]) & is_priced
    found = _counts(
        events, upward=is_refund & (value > 0), priceless=is_refund & value.is_null(), free=is_sale & value.is_null()
    )
    if found["free"]:
        yield f"{found['free']:,} sales have no amount, and so add no revenue."
    if found["upward"]:
        yield "Some refunds or returns have a positive value. Only a negative one lowers revenue."
    if found["priceless"]:
        yield f"{found['priceless']:,} refunds have no amount, and so lower no revenue."


def _in_columns(reader: FileReader, type_: str | None) -> Iterator[str]:
    if "timestamp" not in reader.sources:
        yield (
            "There is no column of times, so every event is assumed to be from the time of this import, and their "
            "order is lost. If there is one, name it with --column timestamp=HEADER."
        )
    if "type" not in reader.sources and not type_ and not reader.layout:
        if are_orders(reader):
            yield "There is no type column, so order lines are assumed to be purchases, and negative ones refunds."
        else:
            yield "There is no type column, so all events are assumed to be clicks. For sales, say --type purchase."
    if not reader.sources.keys() & {"user_id", "anonymous_id"}:
        yield "There is no column of users, so each order is a guest's. Name one with --column user_id=HEADER."
    if not reader.layout and (statuses := [h for h in reader.others if re.search("status|cancel|refund", plain(h))]):
        yield (
            f"The column {statuses[0]} is not understood, so any failed, cancelled or refunded orders count as sales. "
            "Leave them out of the file, or name its layout with --from."
        )


def _in_rows(rows: Staged) -> Iterator[str]:
    has_nobody = pl.col("user_id").is_null() & pl.col("anonymous_id").is_null()
    found = _counts(
        rows,
        guests=has_nobody & ("user_id" in rows.reader.sources),
        zeros=(pl.col("user_id") == "0") & pl.col("order_id").is_not_null(),
        undated=pl.col("timestamp").is_null() & ~pl.col(SKIPPED) & ("timestamp" in rows.reader.sources),
    )
    if found["guests"]:
        yield f"{found['guests']:,} rows have no user, and belong to guest:<order_id>."
    if found["zeros"]:
        yield f"{found['zeros']:,} rows are the user 0's. If that is how the file marks a guest, leave the cell empty."
    if found["undated"]:
        yield f"{found['undated']:,} rows have no time, and are assumed to be from the time of this import."
    unsold = (f.filter(pl.col("status").is_in(["unpaid", "cancelled"])) for f in rows.frames(["order_id", "status"]))
    if count := pl.concat(unsold)["order_id"].n_unique():
        yield f"{count:,} orders were never paid or were cancelled, and are no sales."
    if len(currencies := rows.distinct("currency")) > 1:
        yield f"The file has several currencies ({some(currencies.to_list())}), and nothing is converted."


def _counts(rows: Staged, **conditions: pl.Expr) -> dict[str, int]:
    sums = (frame.select(**{name: each.sum() for name, each in conditions.items()}) for frame in rows.frames())
    return pl.concat(sums).sum().row(0, named=True)
