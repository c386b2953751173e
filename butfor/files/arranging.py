"""From a file's own columns to butfor's, still as text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import polars as pl

from butfor.files import paths
from butfor.files.cells import Cells, overlaid
from butfor.files.columns import KEYS, Column, FileKind
from butfor.files.headers import Headers
from butfor.files.layout import Inheritance, Layout
from butfor.files.matching import Feed, match
from butfor.files.values import words

_NO_VALUE = ["", "na", "n/a", "nan", "nat", "null", "none", r"\n"]  # never applied to an id
_NO_KEY = ["", "NULL", "null", "None", "nan", "NaN", r"\N"]  # as dumps write an absent order_id or the like

TOTAL = r"(?i)^\s*(?:grand |sub)?(?:total|sum)s?:?\s*$"  # how a spreadsheet's row of sums is labelled
_IS_TOTAL = (
    pl.any_horizontal(pl.col("user_id", "order_id").str.contains(TOTAL)) & pl.col("item_id").is_null()
    | pl.col("user_id").is_null() & pl.col("item_id").str.contains(TOTAL)
).fill_null(False) & pl.col("timestamp").is_null()


@dataclass(frozen=True)
class Arranged:
    """A chunk's rows, less the empty ones and repeats of the header."""

    cells: Cells
    feeds: Mapping[Column, Feed]
    raw: pl.DataFrame  # every column of the kind, null wherever a cell holds nothing
    skipped: pl.Series  # whether a row is no event or item: one of sums, or as the layout says
    sources: Mapping[str, Sequence[str]]  # for each column that is fed, its headers, and the paths that led somewhere


class Arranger:
    """Arranges one file's chunks, in order."""

    def __init__(self, kind: FileKind, chosen: Mapping[str, str], layout: Layout | None, folders: Mapping[str, str]):
        self._kind, self._chosen, self._layout, self._folders = kind, chosen, layout, folders
        self._inheritance = Inheritance(*layout.inherited) if layout and layout.inherited else None

    def arranged(self, cells: Cells) -> Arranged:
        """A row with a list on some path becomes one for each member."""
        folders = {key: [value] * len(cells.lines) for key, value in self._folders.items() if key not in cells.headers}
        cells = self._unpacked(overlaid(cells, folders))
        headers = Headers(cells.headers)
        feeds = match(self._kind, headers, self._chosen, self._layout, folders)
        skip = Feed.of(self._layout.skip, headers) if self._layout and self._layout.skip is not None else Feed()

        used = [path for feed in (*feeds.values(), skip) for path in feed.paths.values()]
        cells = _less_filler(cells, dict.fromkeys(path[0] for path in used if path[0] not in folders), folders)
        dotted = {".".join(path): path for path in used if len(path) > 1}
        cells = paths.follow(cells, dotted, keep_empty=self._layout is not None)
        skipped = pl.repeat(False, len(cells.lines), eager=True)
        if skip.paths:
            skipped = self._evaluated({"skip": skip}, cells)["skip"].fill_null(False)
        filled = self._inheritance.filled(cells, headers) if self._inheritance else cells
        if "item_id" in self._chosen:  # each row may then be an item, and needs the attributes of the first
            cells = filled

        fed = self._evaluated({column.name: feed for column, feed in feeds.items()}, filled)
        nothing = pl.Series(dtype=pl.String).clear(len(cells.lines))
        raw = pl.DataFrame({c.name: _filled(fed[c.name], c) if c in feeds else nothing for c in self._kind.columns})
        if self._kind.name == "events":
            is_order_line = pl.col("order_id").is_not_null() & pl.col("quantity").is_not_null()
            is_guest = pl.col("user_id").is_in(_NO_KEY) & (pl.col("anonymous_id").is_not_null() | is_order_line)
            raw = raw.with_columns(pl.when(~is_guest).then("user_id"))
            skipped |= raw.select(_IS_TOTAL).to_series()
        dead_ends = {name for name in dotted if cells.text(name).is_null().all()}
        sources = {c.name: [each for each in feed.sources if each not in dead_ends] for c, feed in feeds.items()}
        return Arranged(cells, feeds, raw, skipped, sources)

    def _unpacked(self, cells: Cells) -> Cells:
        found = {name: unpack(cells) for name, unpack in (self._layout.unpacked if self._layout else {}).items()}
        return overlaid(cells, {name: values for name, values in found.items() if values is not None})

    def _evaluated(self, feeds: Mapping[str, Feed], cells: Cells) -> dict[str, pl.Series]:
        blanks = self._layout.blanks if self._layout else ()

        @cache
        def text(*path: str) -> pl.Series:
            return cells.text(".".join(path)).replace(blanks, "") if blanks else cells.text(".".join(path))

        nothing, columns = pl.Series(dtype=pl.String).clear(len(cells.lines)), {}
        for name, feed in feeds.items():
            if feed.expression is None:
                columns[name] = text(*next(iter(feed.paths.values())))
            else:
                names = feed.expression.meta.root_names()
                inputs = pl.DataFrame({n: text(*feed.paths[n]) if n in feed.paths else nothing for n in names})
                columns[name] = inputs.with_columns(result=feed.expression)["result"]
        return columns


def _less_filler(cells: Cells, used: Iterable[str], folders: Iterable[str]) -> Cells:
    """Less the rows that are empty or repeat the header. In most chunks one column shows that there are none."""
    is_blank = is_header = pl.repeat(True, len(cells.lines), eager=True)
    for header in used:
        column = cells.text(header).fill_null("")
        is_blank, is_header = is_blank & (column.str.strip_chars() == ""), is_header & (column == header)
        if not (is_blank | is_header).any():
            return cells
    if is_blank.any():
        stated = cells.stated([header for header in cells.headers if header not in folders])
        is_blank = is_blank.scatter(
            stated.filter(pl.col("cell").str.strip_chars() != "")["place"].unique().sort(), False
        )
    return overlaid(cells, {}, (~is_blank & ~is_header).arg_true())


def _filled(cells: pl.Series, column: Column) -> pl.Series:
    if column.read is words.ids:  # where an empty cell is an empty list
        return cells
    cells = cells.cast(pl.String)
    if column.read in (words.text, words.word):
        return cells.replace(_NO_KEY if column.name in (*KEYS, "anonymous_id") else [""], None)
    empty = cells.str.strip_chars().str.to_lowercase().is_in(_NO_VALUE)
    return pl.select(pl.when(~empty).then(cells)).to_series()
