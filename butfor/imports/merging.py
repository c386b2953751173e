"""From the rows of a file of items or users to one entry for each id.

A blank cell never erases what another row of its id states. Where two state different things, the last wins; but in a
layout the first does, as that is the product's own row. An item is available if it is itself, and any variant is.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import orjson
import polars as pl

from butfor.catalogue.attributes import Scalar, from_cell
from butfor.catalogue.patches import Record
from butfor.database.chunks import WRITE_ROWS
from butfor.errors import ButforError
from butfor.files.attributes import attribute_name
from butfor.files.headers import Headers, plain
from butfor.files.reader import LINE, ROW, FileReader
from butfor.files.values.words import members
from butfor.imports.staging import Staged

_FIELDS = "available", "value", "blocked"
_LONGEST_NESTED = 100  # members; a longer list inside an object is a vector, and no attribute

Attributes = dict[str, Any]


class Entry(NamedTuple):
    """What a file says of one item or user."""

    id: str
    line: int  # of its first row
    patch: Record
    alias_ids: list[str] | None


def entries(rows: Staged) -> Iterator[list[Entry]]:
    """In chunks that are each small enough for one short transaction."""
    reader = rows.reader
    key, read = reader.kind.columns[0].name, _cell_reader(reader)
    for frame in rows.grouped(key):
        for chunk in _merged(frame, key, first_wins=reader.layout is not None).iter_slices(WRITE_ROWS):
            fields = chunk.drop("names", "cells").iter_rows(named=True)
            yield [_entry(row, key, each) for row, each in zip(fields, _attributes(chunk, read), strict=True)]


def _merged(rows: pl.DataFrame, key: str, *, first_wins: bool) -> pl.DataFrame:
    """A row for each id. Its `names` and `cells` come in the order in which they overrule each other."""
    is_items = key == "item_id"
    if rows[key].is_duplicated().any():
        rank = [pl.col("secondary").fill_null(False)] if is_items else []
        rows = rows.sort(*rank, ROW, descending=[True] * len(rank) + [first_wins])
        merges = [pl.min(LINE, ROW), pl.col("names", "cells").drop_nulls().list.explode(empty_as_null=False)]
        if is_items:
            aliases, variants = pl.col("alias_ids").sort_by(ROW).drop_nulls(), pl.col("variant_available")
            merges += [
                pl.col(*_FIELDS).drop_nulls().last(),
                variants.max(),
                aliases.list.explode(empty_as_null=False),
                aliases.len().alias("stated"),
            ]
        rows = rows.group_by(key).agg(merges).sort(ROW)
        if is_items:
            rows = rows.with_columns(alias_ids=pl.when(pl.col("stated") > 0).then("alias_ids"))
    if not is_items:
        return rows.select(key, LINE, "names", "cells")
    available = pl.min_horizontal("available", "variant_available").cast(pl.Boolean)
    return rows.with_columns(available=available).select(key, LINE, *_FIELDS, "alias_ids", "names", "cells")


def _attributes(rows: pl.DataFrame, read: Callable[[str, str], Attributes]) -> Iterator[Attributes]:
    """Of each row."""
    flat = rows.select("names", "cells").explode("names", "cells").drop_nulls()
    distinct = flat.unique().with_row_index("code")  # most are repeats
    meanings = [read(name, cell) if cell else name for _, name, cell in distinct.iter_rows()]
    codes = iter(flat.join(distinct, on=["names", "cells"], maintain_order="left")["code"].to_list())
    for count in rows["names"].list.len().fill_null(0):
        attributes: Attributes = {}
        for meaning in map(meanings.__getitem__, islice(codes, count)):
            if isinstance(meaning, dict):
                attributes |= meaning
            else:  # the name of one whose cell is empty
                attributes.setdefault(meaning, None)
        yield attributes


def _entry(row: Mapping[str, Any], key: str, attributes: Attributes) -> Entry:
    patch = {name: row[name] for name in _FIELDS if row.get(name) is not None}
    return Entry(row[key], row[LINE], patch | {"attributes": attributes}, row.get("alias_ids"))


def _cell_reader(reader: FileReader) -> Callable[[str, str], Attributes]:
    """From an attribute's name and its cell to the attributes that it states."""
    headers, layout = Headers(reader.others), reader.layout
    if unknown := [name for name in reader.options.lists if not headers.named(name) and name != "alias_ids"]:
        raise ButforError(f"--list {unknown[0]} is none of the attributes {', '.join(list(reader.others)[:30])}")
    listed = {attribute_name(header) for name in reader.options.lists for header in headers.named(name)}
    listed_by_spaces = {attribute_name(header) for header in reader.others if header.endswith(":token_seq")}

    @cache
    def unpacker(name: str) -> Callable[[str], Attributes] | None:
        if name in listed_by_spaces:
            return lambda cell: {name: cell.split()}
        if name in listed:
            return partial(_split, name, ",|")
        for pattern, separators in layout.lists.items() if layout else ():
            if re.fullmatch(pattern, name, re.IGNORECASE):
                return partial(_split, name, separators)
        return _pairs if layout and plain(name) in map(plain, layout.pairs) else None

    def read(name: str, cell: str) -> Attributes:
        whole = {name: from_cell(cell)}
        if cell[0] == "{":
            return whole | _inside(name, cell)
        return whole | unpack(cell) if (unpack := unpacker(name)) else whole

    return read


def _split(name: str, separators: str, cell: str) -> Attributes:
    """Where bars may come in any column, a cell without one stays what it is."""
    return {} if separators == "|" and "|" not in cell else {name: members(cell, separators)}


def _pairs(cell: str) -> Attributes:
    pairs = (pair.partition("=") for pair in re.split(r",(?=\w+=)", cell))
    found = {name: value.strip('"') for name, equals, value in pairs if equals and name}
    return {name: members(value, "|") if "|" in value else from_cell(value) for name, value in found.items()}


def _inside(name: str, cell: str) -> Attributes:
    """An object's fields, each under its dotted name."""
    with suppress(ValueError):
        return dict(_fields(name, orjson.loads(cell)))
    return {}


def _fields(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _fields(f"{name}.{key}", inner)
    elif not isinstance(value, list):
        yield name, from_cell(value) if isinstance(value, str) else value
    elif len(value) <= _LONGEST_NESTED and all(isinstance(member, Scalar) for member in value):
        yield name, value
