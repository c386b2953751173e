"""A file as checked, typed rows."""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from butfor.database.rows import to_json
from butfor.errors import ButforError
from butfor.files import columns, values
from butfor.files.cells import CLASHING, Cells, Dialect, read_cells
from butfor.files.columns import Column, Kind
from butfor.files.options import ReadOptions
from butfor.files.values import Spelling

LINE = "line"
ROW = "row"  # counts bad rows too, and no titles or empty lines
ATTRIBUTE = "attribute "  # starts the name of each further column that a kind keeps
SHOWN_FAULTS = 5

_NO_VALUE = ["", "na", "n/a", "nan", "nat", "null", "none", r"\n"]  # never applied to an id
_NO_KEY = ["", "NULL", "null", "None", "nan", "NaN", r"\N"]  # as dumps write an absent order_id or the like


class Reader:
    """Reads one file of one kind. Iterate once for frames that have LINE, ROW and every column of the kind, null where
    the file has none. Afterwards the attributes say how the file was understood."""

    def __init__(self, path: Path, kind: Kind, options: ReadOptions | None = None) -> None:
        self.path, self.kind, self.options = path, kind, options or ReadOptions()
        self.layout = ""
        self.columns: dict[str, str] = {}
        self.others: list[str] = []
        self.rejected = self._seen = 0
        self.faults: list[str] = []
        self.digest = hashlib.sha256()  # of what the cells mean, however the file was saved

    def __iter__(self) -> Iterator[pl.DataFrame]:
        options = self.options
        likeness = partial(columns.likeness, self.kind, options.columns)
        try:
            for cells in read_cells(self.path, Dialect(likeness, options.header, options.encoding)):
                yield self._rows(cells)
        except ButforError as error:
            raise ButforError(f"{self.path}: {error}") from None

    def whole(self) -> pl.DataFrame:
        """Every row in one frame."""
        return pl.concat(self, how="diagonal")

    def _rows(self, cells: Cells) -> pl.DataFrame:
        if not cells.frame.width and cells.faults:
            raise ButforError("line {}: {}".format(*cells.faults[0]))
        matched = columns.match(self.kind, cells.frame.columns, self.options.columns)
        others = [name for name in cells.frame.columns if name not in matched.values()]
        self.layout = cells.layout
        self.columns |= {column.name: header for column, header in matched.items()}
        self.others = list(dict.fromkeys([*self.others, *others]))

        blank = pl.all_horizontal(pl.all().fill_null("").str.strip_chars() == "")
        header_again = pl.all_horizontal(pl.col(h).eq_missing(h) for h in matched.values())
        wanted = cells.frame.select(~blank & ~header_again).to_series()
        frame, lines = cells.frame.filter(wanted), cells.lines.filter(wanted)
        raw = pl.DataFrame(
            _filled(frame[matched[column]], column).alias(column.name)
            if column in matched
            else pl.Series(column.name, dtype=pl.String).clear(frame.height)
            for column in self.kind.columns
        )
        if "anonymous_id" in raw.columns:
            is_guest = pl.col("anonymous_id").is_not_null() & pl.col("user_id").is_in(_NO_KEY)
            raw = raw.with_columns(pl.when(~is_guest).then("user_id"))

        spelling = Spelling(cells.delimiter, self.options.time_format, self.options.positive_from)
        typed = pl.DataFrame(c.read(raw[c.name], spelling).alias(c.name) for c in self.kind.columns)
        meanings = _stood_in(_meanings(matched, raw, typed, spelling), self.kind)
        self.digest.update(meanings.write_csv(include_header=False).encode())
        faults = list(cells.faults)
        for column, header in matched.items():
            faults += _faults(column, header, raw, typed[column.name], lines)
        if self.kind.has_attributes:
            attributes = [_attribute(frame[name], spelling) for name in others]
            if len({each.name for each in attributes}) < len(attributes):
                raise ButforError(f"two of the columns {', '.join(others)} name one attribute")
            typed = typed.with_columns(attributes)
            faults += (fault for name in others for fault in _unsure(frame[name], lines, spelling))
        self._reject(faults)
        typed = typed.with_columns(lines.alias(LINE)).with_row_index(ROW, self._seen)
        typed = typed.select(pl.exclude(ROW), ROW)
        self._seen += frame.height
        return typed.filter(~pl.col(LINE).is_in([line for line, _ in faults])) if faults else typed

    def _reject(self, faults: list[tuple[int, str]]) -> None:
        self.rejected += len({line for line, _ in faults})
        for line, why in sorted(faults)[: SHOWN_FAULTS - len(self.faults)]:
            self.faults.append(f"line {line}{'' if why.startswith(',') else ': '}{why}")
        if faults and not self.options.skip_bad_rows:
            more = f" (and {self.rejected - 1:,} or more other bad rows)" * (self.rejected > 1)
            raise ButforError(self.faults[0] + more)


def _meanings(used: Iterable[Column], raw: pl.DataFrame, typed: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """What is plain about each cell whatever the flags, or else its text: so 5.50 is 5,5."""
    plain, meanings = Spelling(spelling.delimiter), typed
    for column in used:
        cells, read = raw[column.name], typed[column.name]
        if column.read is values.reward:
            read = values.number(cells, plain).fill_null(values.truth(cells, plain).cast(pl.Float64))
        elif spelling != plain:
            read = column.read(cells, plain)
        meanings = meanings.with_columns(read.cast(pl.String).fill_null(cells).alias(column.name))
    return meanings


def _stood_in(meanings: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """A stand-in counts only where it stands in, so a file has the digest that releases without the column gave it."""
    for column in kind.columns:
        if column.stands_in_for:
            meanings = meanings.with_columns(pl.coalesce(column.stands_in_for, column.name)).drop(column.name)
    return meanings


def _filled(cells: pl.Series, column: Column) -> pl.Series:
    """Null wherever the cell holds nothing."""
    if column.read in (values.text, values.word):
        return cells.replace(_NO_KEY if column.name in (*columns.KEYS, "anonymous_id") else [""], None)
    empty = cells.str.strip_chars().str.to_lowercase().is_in(_NO_VALUE)
    return pl.select(pl.when(~empty).then(cells)).to_series()


def _faults(
    column: Column, header: str, raw: pl.DataFrame, typed: pl.Series, lines: pl.Series
) -> Iterator[tuple[int, str]]:
    cells = raw[column.name]
    bad = typed.is_null() & cells.is_not_null()
    if column.required or column.stands_in_for:
        blank = pl.col(column.name, *column.blank_beside).is_null()
        bad |= raw.select(pl.all_horizontal(blank)).to_series()
    for line, cell in zip(lines.filter(bad), cells.filter(bad), strict=True):
        why = "there is no value" if cell is None else f"{cell[:60]!r} is not {column.expects}"
        yield line, f", column {header}: {why}"


def _unsure(cells: pl.Series, lines: pl.Series, spelling: Spelling) -> Iterator[tuple[int, str]]:
    if spelling.delimiter == ";":
        bad = cells.alias("").str.strip_chars().str.contains(values.thousands(spelling))
        for line, cell in zip(lines.filter(bad), cells.filter(bad), strict=True):
            yield line, f", column {cells.name}: the dot in {cell!r} may mark thousands or decimals"


def _attribute(cells: pl.Series, spelling: Spelling) -> pl.Series:
    name = cells.name
    cells = cells.alias(ATTRIBUTE + columns.untyped(name).removeprefix(CLASHING).strip()).str.strip_chars()
    if spelling.delimiter == ";":
        cells = cells.str.replace(r"^(-?\d+),(\d+)$", "$1.$2")
    if name.endswith(":token_seq"):
        words = cells.str.extract_all(r"\S+").to_list()
        cells = pl.Series(cells.name, [to_json(each) if each else "" for each in words], dtype=pl.String)
    return cells
