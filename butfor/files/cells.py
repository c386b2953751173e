"""Any table file as chunks of text cells, so that nothing is retyped before its column is known."""

import csv
import gzip
import io
import json
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import accumulate, chain, compress, islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import polars as pl

from butfor.errors import ButforError

CHUNK_ROWS = 50_000
HEADER_LINES = 30  # how far down a header is looked for
DELIMITERS = (",", "\t", ";", "::", "|")
CLASHING = "attribute:"  # heads an attribute that might be taken for one of the fixed columns

# A spreadsheet would run these as formulas, so exports put an apostrophe before them.
FORMULA = r"'*(?:[=@\t\r]|[+-].*[^0-9.])"
_GUARDED = f"(?s)^'({FORMULA})"


@dataclass(frozen=True)
class Cells:
    """A chunk of a file's rows, as text. A cell is "" where the file has it empty, and null where a JSON line leaves it
    out."""

    frame: pl.DataFrame
    lines: pl.Series
    layout: str
    delimiter: str | None = None
    faults: list[tuple[int, str]] = field(default_factory=list)  # lines that are not rows at all


@dataclass(frozen=True)
class Dialect:
    """What it takes to find a text file's header and read its characters."""

    likeness: Callable[[Sequence[str]], int]  # of a line's cells to a header
    header: Sequence[str] | None = None  # for a file that has none
    encoding: str = "utf-8-sig"


def read_cells(path: Path, dialect: Dialect) -> Iterator[Cells]:
    """A file's rows, in chunks. `-` is standard input. Yields at least one chunk, which may have no rows."""
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer
            if str(path) != "-":
                stream = stack.enter_context(path.open("rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            if stream.peek(4).startswith(b"PAR1"):
                yield from _parquet(stream)
                return
            text = stack.enter_context(io.TextIOWrapper(stream, dialect.encoding, newline=""))
            first = list(islice(text, HEADER_LINES))
            if re.match(r"\s*\[\s*\{", "".join(first)):
                raise ButforError("it is one JSON array: save it as JSON Lines, with an object on each line")
            if "".join(first).lstrip().startswith("{"):
                yield from _json_lines(chain(first, text))
            else:
                yield from _delimited(first, text, dialect)
    except UnicodeError:
        raise ButforError(
            f"it is not {dialect.encoding.removesuffix('-sig')} text: save it (or a workbook's sheet) as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ButforError(getattr(error, "strerror", None) or str(error)) from None


def _split(lines: Iterator[str], delimiter: str, **options: Any) -> Any:
    if delimiter == "::":  # the csv module takes one character
        lines, delimiter = (line.replace("::", "\x1f") for line in lines), "\x1f"
    return csv.reader(lines, delimiter=delimiter, **options)


def _find_header(first: list[str], dialect: Dialect) -> tuple[int, str, Sequence[str]]:
    """How many lines come before the rows, the delimiter, and the columns' names."""
    readings = [
        (number, delimiter, next(_split(iter([line]), delimiter, skipinitialspace=True)))
        for number, line in enumerate(first, 1)
        if line.strip()
        for delimiter in DELIMITERS
    ]
    if not readings:
        raise ButforError("it is empty")
    if dialect.header:
        return 0, max(readings, key=lambda reading: len(reading[2]))[1], dialect.header
    return max(readings, key=lambda reading: (dialect.likeness(reading[2]), len(reading[2])))


def _delimited(first: list[str], rest: Iterator[str], dialect: Dialect) -> Iterator[Cells]:
    skipped = 0
    try:
        skipped, delimiter, header = _find_header(first, dialect)
        # Spaces are layout only if the header is laid out with them too.
        unquoted = re.sub(r'"[^"]*"', "", first[skipped - 1]) if skipped else ""
        padded = f"{delimiter} " in unquoted or f" {delimiter}" in unquoted
        reader = _split(chain(first[skipped:], rest), delimiter, skipinitialspace=padded, strict=True)
    except csv.Error as error:
        raise ButforError(f"it cannot be read as a table: {error}") from None
    names = [re.sub(_GUARDED, r"\1", name.strip()) for name in header]
    kept = {name: place for place, name in enumerate(names) if name and name[:9] != "Unnamed: "}
    if twice := [name for name in kept if names.count(name) > 1]:
        raise ButforError(f"it has two columns named {twice[0]!r}")
    width = max(kept.values(), default=0) + 1
    heading = f"header on line {skipped}" if skipped else "no header"
    layout = f"text split by {delimiter!r}, {heading}"
    for rows, lines in _numbered(reader, skipped):
        faults = []
        if set(map(len, rows)) != {len(names)}:
            fits = [len(row) >= width and not any(row[len(names) :]) for row in rows]
            faults = [
                (line, f"{len(row)} fields, where the header has {len(names)}")
                for line, row, fit in zip(lines, rows, fits, strict=True)
                if not fit and "".join(row).strip()
            ]
            rows, lines = list(compress(rows, fits)), list(compress(lines, fits))
        columns = {name: list(map(itemgetter(place), rows)) for name, place in kept.items()}
        frame = pl.DataFrame(columns, dict.fromkeys(kept, pl.String))
        frame = frame.select(pl.all().str.replace(_GUARDED, "$1"))
        if padded:
            frame = frame.select(pl.all().str.strip_chars())
        yield Cells(frame, pl.Series(lines, dtype=pl.Int64), layout, delimiter, faults)


def _numbered(reader: Any, skipped: int) -> Iterator[tuple[list[list[str]], Sequence[int]]]:
    """Chunks of rows, the last of them empty, with the line that each row starts on."""
    while True:
        rows: list[list[str]] = []
        first, failure = skipped + reader.line_num + 1, None
        try:
            rows += islice(reader, CHUNK_ROWS)
        except csv.Error as error:
            failure = error
        starts: Sequence[int] = range(first, first + len(rows) + 1)
        if starts[-1] != skipped + reader.line_num + 1:  # a quoted cell holds line breaks
            spans = (len(re.split(r"\r\n?|\n", ",".join(row))) for row in rows)
            starts = list(accumulate(spans, initial=first))
        if failure:
            raise ButforError(f"line {starts[-1]}: a quote is misplaced or unclosed ({failure})")
        yield rows, starts[:-1]
        if not rows:
            return


def _json_lines(text: Iterator[str]) -> Iterator[Cells]:
    numbered = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    while chunk := list(islice(numbered, CHUNK_ROWS)):
        rows, lines, faults = [], [], []
        for number, line in chunk:
            try:
                row = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
                if isinstance(row.get("attributes"), dict):  # as the HTTP routes take them
                    row |= {CLASHING + name: value for name, value in row.pop("attributes").items()}
                row = {name: _cell(value) for name, value in row.items()}
                "".join(chain(row, row.values())).encode()  # refuses a lone surrogate
            except (ValueError, AttributeError, RecursionError):
                faults.append((number, "not one JSON object of valid text"))
            else:
                rows.append(row)
                lines.append(number)
        frame = pl.DataFrame(rows, dict.fromkeys(chain.from_iterable(rows), pl.String))
        yield Cells(frame, pl.Series(lines, dtype=pl.Int64), "JSON Lines", None, faults)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, default=str)


def _parquet(stream: IO[bytes]) -> Iterator[Cells]:
    import pyarrow
    import pyarrow.parquet

    with tempfile.TemporaryFile() as copy:
        if not isinstance(stream, io.BufferedReader) or not stream.seekable():
            shutil.copyfileobj(stream, copy)  # Parquet is read from its end
            stream = copy
        try:
            file = pyarrow.parquet.ParquetFile(stream)
            line = 1
            for batch in chain(file.iter_batches(CHUNK_ROWS), [file.schema_arrow.empty_table()]):
                frame = pl.DataFrame(batch).select(pl.exclude("^__index_level_.*$"))
                lines = pl.int_range(line, line := line + frame.height, eager=True)
                yield Cells(pl.DataFrame([_as_text(column) for column in frame]), lines, "Parquet")
        except (pyarrow.ArrowException, pl.exceptions.PolarsError) as error:
            raise ButforError(f"it cannot be read as Parquet: {error}") from None


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested():
        return pl.Series(column.name, [_cell(value) for value in column.to_list()], pl.String)
    if column.dtype.is_float():  # as pandas keeps whole numbers that have gaps among them
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0").fill_null("")
    return column.cast(pl.String).fill_null("")
