"""Ids, names and truths."""

import re

import polars as pl

from butfor.catalogue.attributes import from_cell
from butfor.files.values.spelling import Spelling, unless
from butfor.ids import MAX_ID_LENGTH

_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "0,0"), False),
}
_STOCK = {
    **dict.fromkeys(("instock", "available", "preorder", "backorder", "onbackorder", "availablefororder"), True),
    **dict.fromkeys(("outofstock", "soldout", "unavailable", "notavailable", "discontinued"), False),
    **dict.fromkeys(("limitedavailability", "active", "published", "enabled"), True),
    **dict.fromkeys(("inactive", "draft", "archived", "disabled"), False),
}


def text(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Exactly as it stands, as an id is."""
    if spelling.integer_ids:
        cells = cells.str.replace(r"^(-?\d+)[.,]0+$", "$1")
    return unless(cells, (cells.str.len_chars() > MAX_ID_LENGTH) | cells.str.contains("\0", literal=True))


def word(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Text without the spaces around it."""
    return text(cells.str.strip_chars(), spelling)


def ids(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A list of ids: one already, written as in JSON, or separated by commas or bars."""
    if cells.dtype == pl.String:
        cells = pl.Series([None if cell is None else members(cell) for cell in cells], dtype=pl.List(pl.String))
    each = pl.element().str.replace(r"^(-?\d+)[.,]0+$", "$1") if spelling.integer_ids else pl.element()
    cells = cells.list.drop_nulls().list.eval(each)
    bad = ~pl.element().str.len_chars().is_between(1, MAX_ID_LENGTH) | pl.element().str.contains("\0", literal=True)
    return unless(cells, cells.list.eval(bad).list.any())


def members(cell: str, separators: str = ",|") -> list[str]:
    """A cell as a list. A backslash keeps a separator in its member."""
    if isinstance(written := from_cell(cell), list):
        return list(map(str, written))
    parts = re.split(rf"(?<!\\)[{separators}]", cell)
    return [re.sub(rf"\\([{separators}])", r"\1", part.strip()) for part in parts if part.strip()]


def truth(cells: pl.Series, _: Spelling) -> pl.Series:
    """True or false, in any of the usual spellings."""
    words = cells.str.strip_chars().str.to_lowercase()
    return words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)


def stock(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """As `truth`, or in a shop's words, or as the number that are left."""
    letters = cells.str.to_lowercase().str.replace_all(r"[\s_-]", "")
    in_words = letters.replace_strict(_STOCK, default=None, return_dtype=pl.Boolean)
    return truth(cells, spelling).fill_null(in_words).fill_null(cells.cast(pl.Float64, strict=False) > 0)


def source(cells: pl.Series, _: Spelling) -> pl.Series:
    """`control`, `uniform` or `shortlist`."""
    return _one_of(cells, "control", "uniform", "shortlist")


def status(cells: pl.Series, _: Spelling) -> pl.Series:
    """What became of an order."""
    return _one_of(cells, "sold", "refunded", "cancelled", "unpaid")


def _one_of(cells: pl.Series, *choices: str) -> pl.Series:
    words = cells.str.strip_chars().str.to_lowercase()
    return unless(words, ~words.is_in(choices))
