"""Reading rows that name their own columns: JSON Lines, and a JSON array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import (
    CLASHING,
    MAX_ROW,
    TOO_LONG,
    Cells,
    RowFault,
    SizedRow,
    as_cell,
    parse_json,
    split_into_chunks,
)
from butfor.files.formats.lines import NumberedLine

FileRecord = Mapping[str, object]  # a row's values, by header


@dataclass(frozen=True, kw_only=True)
class RecordCells(Cells):
    """A chunk of rows that are dictionaries. It costs what its cells do, however many headers the rows have in all."""

    rows: Sequence[FileRecord]

    def text(self, *headers: str) -> pl.Series:
        """Return the named columns as one series of text, one after another, with null where a row lacks the key."""
        cells: list[str | None] = []
        for header in headers:
            cells += [as_cell(row[header]) if header in row else None for row in self.rows]
        return pl.Series(cells, dtype=pl.String)

    def nested(self, header: str) -> Sequence[object]:
        """Return each row's value for a header as it was parsed, or None where the row lacks it."""
        return [row.get(header) for row in self.rows]

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        """Return the `place` (row index), `header` and `cell` of each value that a row has under these headers."""
        wanted = set(headers)
        cells = []
        for place, row in enumerate(self.rows):
            for header, value in row.items():
                if header in wanted:
                    cells.append((place, header, as_cell(value)))
        return pl.DataFrame(cells, {"place": pl.UInt32, "header": pl.String, "cell": pl.String}, orient="row")


def chunk_records(
    sized_records: Iterable[SizedRow[FileRecord | None]], format_description: str, *, sparse: bool
) -> Iterator[Cells]:
    """Yield records as chunks of cells, given each as (line number, record, size in characters).

    None stands for a line that holds no record, which becomes one of the chunk's faults. A chunk has the headers of the
    chunks before it too. In a `sparse` format, a record says nothing of the keys that it leaves out.

    Raises:
        ButforError: The first chunk has only bad lines.
    """
    headers: dict[str, None] = {}
    for lines, records in split_into_chunks(sized_records):
        by_line = {line: record for line, record in zip(lines, records, strict=True) if record is not None}
        faults = [RowFault(line, "not one JSON object of valid text") for line in lines if line not in by_line]
        headers |= dict.fromkeys(chain.from_iterable(by_line.values()))
        if faults and not headers:
            raise ButforError(str(faults[0]))
        yield RecordCells(
            headers=list(headers),
            lines=pl.Series(list(by_line), dtype=pl.Int64),
            format_description=format_description,
            faults=faults,
            sparse=sparse,
            rows=list(by_line.values()),
        )


def read_json_lines(lines: Iterator[NumberedLine]) -> Iterator[Cells]:
    """Read a text that has a JSON object on each line as chunks of cells. Blank lines are passed over."""
    sized_records = ((number, _parse_line(line), len(line)) for number, line in lines if not line.isspace())
    return chunk_records(sized_records, "JSON Lines", sparse=True)


def read_json_array(lines: Iterator[NumberedLine]) -> Iterator[Cells]:
    """Read a text that is one JSON array of objects, such as a saved page of an API's answer, as chunks of cells.

    Raises:
        ButforError: It is not valid JSON, or it is longer than a line may be: it has to be parsed whole.
    """
    parts = []
    characters = 0
    for _, line in lines:
        parts.append(line)
        characters += len(line)
        if characters > MAX_ROW:
            raise ButforError(f"it is one JSON array that {TOO_LONG}: save it as JSON Lines, an object on each line")
    try:
        members = parse_json("".join(parts))
    except (ValueError, RecursionError) as error:
        raise ButforError(f"it is not one JSON array: {error}") from None
    assert isinstance(members, list)  # it starts with a bracket
    sized_records = ((number, _as_record(member), 0) for number, member in enumerate(members, 1))
    return chunk_records(sized_records, "a JSON array, with its members numbered as lines", sparse=True)


def _parse_line(line: str) -> FileRecord | None:
    try:
        return _as_record(parse_json(line), may_have_escapes="\\u" in line)
    except (ValueError, RecursionError):
        return None


def _as_record(value: object, *, may_have_escapes: bool = True) -> FileRecord | None:
    """Return a parsed value as a record, or None if it is no object or its text is not valid Unicode."""
    if not isinstance(value, dict) or (may_have_escapes and not _is_valid_unicode(value)):
        return None
    if isinstance(value.get("attributes"), dict):  # as the HTTP routes take them
        attributes = value.pop("attributes")
        value |= {CLASHING + name: attribute for name, attribute in attributes.items()}
    return value


def _is_valid_unicode(value: object) -> bool:
    """Return whether a parsed value has no lone surrogate, which only an escape can bring."""
    if isinstance(value, dict):
        return all(map(_is_valid_unicode, chain(value, value.values())))
    if isinstance(value, list):
        return all(map(_is_valid_unicode, value))
    return not isinstance(value, str) or value == value.encode(errors="replace").decode()
