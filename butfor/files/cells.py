"""A chunk of any file's rows as text, so that nothing is retyped before its column is known."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

CHUNK_ROWS = 50_000
CHUNK_SIZE = 4 << 20  # characters
MAX_ROW = 8 << 20  # characters in a line, an XML item or a sheet's row
TOO_LONG = f"is longer than the limit of {MAX_ROW:,} characters"
CLASHING = "attribute:"  # heads an attribute that might be taken for one of the fixed columns

Row = TypeVar("Row")


@dataclass(frozen=True, kw_only=True)
class Cells(ABC):
    """Some rows of a file. A column is converted only when it is asked for, so the unused cost little."""

    headers: Sequence[str]
    lines: pl.Series  # where each row starts
    form: str  # of the file, in words
    delimiter: str | None = None
    faults: Sequence[tuple[int, str]] = ()  # lines that are not rows at all
    decimals: Collection[str] = ()  # columns whose whole numbers are padded, as in 123.000000000
    sparse: bool = False  # whether a row says nothing of the columns that it leaves out

    @abstractmethod
    def text(self, *headers: str) -> pl.Series:
        """These columns, end to end. A cell is "" where the file has it empty, and null where a row leaves it out."""

    def nested(self, header: str) -> Sequence[object]:
        """A column with its lists and objects, as far as the file's format has any."""
        return self.text(header).to_list()

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        """The cells of these columns that say something: each one's `place` among the rows, `header` and `cell`."""
        cells = self.text(*headers) if headers else pl.Series(dtype=pl.String)
        found, height = (cells.is_not_null() if self.sparse else cells != "").arg_true(), max(len(self.lines), 1)
        header = pl.Series(headers, dtype=pl.String).gather(found // height)
        return pl.DataFrame({"place": found % height, "header": header, "cell": cells.gather(found)})


@dataclass(frozen=True, kw_only=True)
class Overlaid(Cells):
    """Other cells, with some columns added or replaced, and perhaps some rows repeated or left out."""

    under: Cells
    columns: Mapping[str, Sequence[object] | pl.Series] = field(default_factory=dict)
    places: pl.Series | None = None  # of each row, among those under it

    def text(self, *headers: str) -> pl.Series:
        return pl.concat(map(self._text, headers))

    def _text(self, header: str) -> pl.Series:
        if (column := self.columns.get(header)) is not None:
            return column if isinstance(column, pl.Series) else as_text(column)
        return self.under.text(header) if self.places is None else self.under.text(header).gather(self.places)

    def nested(self, header: str) -> Sequence[object]:
        if header in self.columns:
            return list(self.columns[header])
        values = self.under.nested(header)
        return values if self.places is None else [values[place] for place in self.places]

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        under = self.under.stated([header for header in headers if header not in self.columns])
        if self.places is not None:
            moves = self.places.cast(pl.UInt32).to_frame("was").with_row_index("place")
            under = moves.join(under, left_on="was", right_on="place").drop("was")
        return pl.concat([under, super().stated([header for header in headers if header in self.columns])])


def overlaid(
    cells: Cells, columns: Mapping[str, Sequence[object] | pl.Series], places: pl.Series | None = None
) -> Cells:
    """`cells` with these columns. If there are `places`, it has only those rows, and the columns are for them."""
    if not columns and places is None:
        return cells
    return Overlaid(
        under=cells,
        columns=columns,
        places=places,
        headers=list(dict.fromkeys([*cells.headers, *columns])),
        lines=cells.lines if places is None else cells.lines.gather(places),
        form=cells.form,
        delimiter=cells.delimiter,
        faults=cells.faults,
        decimals=cells.decimals,
        sparse=cells.sparse,
    )


def as_cell(value: object) -> str:
    """A value as text. A list or an object is written as in JSON."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, default=str)


def as_text(values: Iterable[object]) -> pl.Series:
    """A column of `as_cell`."""
    return pl.Series([as_cell(value) for value in values], dtype=pl.String)


def parse_json(text: str) -> object:
    """With numbers left as they are written, so that an id keeps its digits."""
    return _DECODER.decode(text)


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)


def chunked(rows: Iterable[tuple[int, Row, int]]) -> Iterator[tuple[list[int], list[Row]]]:
    """From each row with its line and size, to chunks of lines and rows that fit in memory. There is at least one."""
    lines: list[int] = []
    chunk: list[Row] = []
    held = 0
    for line, row, size in rows:
        if held > CHUNK_SIZE or len(chunk) == CHUNK_ROWS:
            yield lines, chunk
            lines, chunk, held = [], [], 0
        lines.append(line)
        chunk.append(row)
        held += size
    yield lines, chunk
