"""A layout says how one system's export maps to butfor's columns. `butfor.layouts` declares them in these words."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import Cells, as_text, overlaid
from butfor.files.headers import Headers
from butfor.files.values import numbers
from butfor.files.values.spelling import Spelling
from butfor.times import now, rfc3339

PLAIN = "plain"  # the name of no layout


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Its expressions name headers or dotted paths, in any spelling. They see text: "" in an empty cell, and null all
    through a column that the file lacks. A column whose expression names nothing in the file is matched as usual."""

    name: str
    kind: str
    signs: Sequence[str]  # headers that tell it. Each must be there; bars separate the choices
    exact_signs: bool = False  # spelt just so
    unless: str = ""  # a header that shows a file to be of another kind, whatever its signs
    columns: Mapping[str, pl.Expr | None] = field(default_factory=dict)  # None ignores a column
    skip: pl.Expr | None = None  # rows that are no event or item
    blanks: Sequence[str] = ()  # its ways to write "no value"
    inherited: tuple[str, str] | None = None  # a key, and the pattern of the headers that only its first row fills
    unpacked: Mapping[str, Callable[[Cells], Sequence[object] | None]] = field(default_factory=dict)  # more columns
    lists: Mapping[str, str] = field(default_factory=dict)  # a pattern of attributes, and what separates their members
    pairs: Sequence[str] = ()  # attributes that hold others, as in `color=Blue,material=Clay`
    types: Mapping[str, str] = field(default_factory=dict)  # butfor's word for an event's type, by its `type_key`
    repeats_orders: bool = False  # only the first report of a purchase counts

    def fits(self, headers: Headers) -> bool:
        """Whether a file has its signs."""
        has = headers.all.__contains__ if self.exact_signs else headers.named
        return self.unless not in headers.all and all(any(map(has, sign.split("|"))) for sign in self.signs)

    def withholds(self, attributes: Sequence[Mapping[str, object]]) -> list[bool]:
        """For each item, whether its attributes make it unavailable, as they would as the cells of a row."""
        if (rule := self.columns.get("available")) is None:
            return [False] * len(attributes)
        headers = Headers(chain.from_iterable(attributes))
        found = {name: next(iter(headers.named(name)), name) for name in rule.meta.root_names()}
        rows = pl.DataFrame({name: as_text(each.get(header) for each in attributes) for name, header in found.items()})
        return rows.select((rule == "false").fill_null(False)).to_series().to_list()


def choose(layouts: Sequence[Layout], name: str | None, headers: Headers) -> Layout | None:
    """Among the layouts for one kind of file: the one that fits, of those with this name if there is one."""
    if name is None:
        is_own_export = {"item_id", "available"} <= headers.all.keys()  # whose attributes may be any layout's signs
        return None if is_own_export else next((each for each in layouts if each.fits(headers)), None)
    if name == PLAIN:
        return None
    if not (named := [each for each in layouts if each.name == name]):
        raise ButforError(f"--from {name} is not one of {', '.join([*sorted({each.name for each in layouts}), PLAIN])}")
    return next((each for each in named if each.fits(headers)), named[0])


class Inheritance:
    """Fills the empty cells in a run of rows with one key from the row above, across a file's chunks."""

    def __init__(self, keys: str, pattern: str) -> None:
        self._keys, self._pattern = keys.split("|"), re.compile(pattern, re.IGNORECASE)
        self._last_key: str | None = None
        self._last: dict[str, str] = {}

    def filled(self, cells: Cells, headers: Headers) -> Cells:
        """A row with no key goes on with the one above."""
        key_header = next((header for key in self._keys for header in headers.named(key)), None)
        if key_header is None or cells.lines.is_empty():
            return cells
        keys = _onward(self._last_key, cells.text(key_header).replace("", None))
        starts, self._last_key = keys.ne_missing(keys.shift())[1:], keys[-1]
        columns = {}
        for header in filter(self._pattern.fullmatch, cells.headers):
            column = cells.text(header)
            own = pl.select(pl.when(starts | (column != "")).then(column)).to_series()
            columns[header] = _onward(self._last.get(header, ""), own)[1:]
            self._last[header] = columns[header][-1]
        return overlaid(cells, columns)


def _onward(first: str | None, cells: pl.Series) -> pl.Series:
    return pl.Series([first], dtype=pl.String).append(cells).forward_fill()


def cell(*names: str, none: Sequence[str] = ()) -> pl.Expr:
    """The first of these columns that has a value, other than one of `none`."""
    return pl.coalesce(pl.col(name).replace(["", *none], None) for name in names)


def word(*names: str) -> pl.Expr:
    """As `cell`, in lower case and with no spaces around it."""
    return cell(*names).str.strip_chars().str.to_lowercase()


def amount(*names: str) -> pl.Expr:
    """As `cell`, as a number to compare. A column is better fed the cell itself, which is refused if it is none."""
    return cell(*names).map_batches(lambda cells: numbers.number(cells, Spelling(",")), pl.Float64)


def meaning(words: pl.Expr, **spellings: str) -> pl.Expr:
    """A value map: each meaning with its spellings, between bars. Any other word stays, and so is read or refused."""
    return words.replace({each: meant for meant, written in spellings.items() for each in written.split("|")})


def all_of(*truths: pl.Expr) -> pl.Expr:
    """False if any is; or else a word that was not understood, so that it is refused; or else true, if any says."""
    is_false = pl.any_horizontal(each == "false" for each in truths)
    return (
        pl.when(is_false)
        .then(pl.lit("false"))
        .otherwise(pl.coalesce(*(t.replace("true", None) for t in truths), *truths))
    )


def todays_price(regular: pl.Expr, sale: pl.Expr, start: pl.Expr, end: pl.Expr) -> pl.Expr:
    """The sale price, unless it has dates that do not take in today, whichever way they are read."""
    today = rfc3339(now())[:10]
    first, last = pl.max_horizontal(_days(start.fill_null(today))), pl.min_horizontal(_days(end.fill_null(today)))
    return pl.coalesce(pl.when(first <= today, last >= today).then(sale), regular)


def _days(cells: pl.Expr) -> list[pl.Expr]:
    """As 2026-03-04, each reading that a date may have."""
    numbered = cells.str.extract(r"^\s*(\d\d?[/.]\d\d?[/.]\d{2,4})").str.replace_all(r"\.", "/")
    numbered = numbered.str.replace(r"/(\d\d)$", "/20${1}")
    readings = (numbered.str.to_date(form, strict=False).cast(pl.String) for form in ("%m/%d/%Y", "%d/%m/%Y"))
    return [cells.str.extract(r"^\s*(\d{4}-\d\d-\d\d)"), *readings]
