"""Rows that name their own columns: JSON Lines, and a JSON array."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import CLASHING, MAX_ROW, TOO_LONG, Cells, as_cell, chunked, parse_json
from butfor.files.formats.lines import Lines

Record = Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class Records(Cells):
    """Rows as objects. They cost what their cells do, however many names they have between them."""

    rows: Sequence[Record]

    def text(self, *headers: str) -> pl.Series:
        cells = [as_cell(row[header]) if header in row else None for header in headers for row in self.rows]
        return pl.Series(cells, dtype=pl.String)

    def nested(self, header: str) -> Sequence[object]:
        return [row.get(header) for row in self.rows]

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        wanted = set(headers)
        cells = [(n, key, as_cell(row[key])) for n, row in enumerate(self.rows) for key in row if key in wanted]
        return pl.DataFrame(cells, {"place": pl.UInt32, "header": pl.String, "cell": pl.String}, orient="row")


def record_cells(sized: Iterable[tuple[int, Record | None, int]], form: str, *, sparse: bool) -> Iterator[Cells]:
    """From each record with its line and size; None stands for a line that holds none. A chunk has the headers of
    those before it too."""
    headers: dict[str, None] = {}
    for lines, records in chunked(sized):
        rows = {line: row for line, row in zip(lines, records, strict=True) if row is not None}
        faults = [(line, "not one JSON object of valid text") for line in lines if line not in rows]
        headers |= dict.fromkeys(chain.from_iterable(rows.values()))
        if faults and not headers:
            raise ButforError("line {}: {}".format(*faults[0]))
        numbers = pl.Series(list(rows), dtype=pl.Int64)
        yield Records(
            headers=list(headers), lines=numbers, form=form, faults=faults, sparse=sparse, rows=list(rows.values())
        )


def read_json_lines(lines: Lines) -> Iterator[Cells]:
    """An object on each line."""
    sized = ((number, _parsed(line), len(line)) for number, line in lines if not line.isspace())
    return record_cells(sized, "JSON Lines", sparse=True)


def read_json_array(lines: Lines) -> Iterator[Cells]:
    """As a page of an API's answer is saved. It is parsed whole, so it has the limit of one line."""
    parts, size = [], 0
    for _, line in lines:
        parts.append(line)
        if (size := size + len(line)) > MAX_ROW:
            raise ButforError(f"it is one JSON array that {TOO_LONG}: save it as JSON Lines, an object on each line")
    try:
        members = parse_json("".join(parts))
    except (ValueError, RecursionError) as error:
        raise ButforError(f"it is not one JSON array: {error}") from None
    assert isinstance(members, list)  # it starts with a bracket
    sized = ((number, _record(member), 0) for number, member in enumerate(members, 1))
    return record_cells(sized, "a JSON array, with its members numbered as lines", sparse=True)


def _parsed(line: str) -> Record | None:
    try:
        return _record(parse_json(line), escaped="\\u" in line)
    except (ValueError, RecursionError):
        return None


def _record(row: object, *, escaped: bool = True) -> Record | None:
    if not isinstance(row, dict) or (escaped and not _is_unicode(row)):
        return None
    if isinstance(row.get("attributes"), dict):  # as the HTTP routes take them
        row |= {CLASHING + name: value for name, value in row.pop("attributes").items()}
    return row


def _is_unicode(value: object) -> bool:
    """Whether it has no lone surrogate, which only an escape can bring."""
    if isinstance(value, dict | list):
        return all(map(_is_unicode, chain(value, value.values()) if isinstance(value, dict) else value))
    return not isinstance(value, str) or value == value.encode(errors="replace").decode()
