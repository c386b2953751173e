"""CSV, TSV and their kin."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG, Cells
from butfor.files.formats.lines import Lines
from butfor.files.formats.tables import MAX_COLUMNS, Likeness, table_cells

DELIMITERS = (",", "\t", ";", "::", "|")

_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_UNCLOSED = re.compile(r'"(?:[^"]|"")*+')

csv.field_size_limit(MAX_ROW + 3)


def read_delimited(
    first: Sequence[tuple[int, str]], rest: Lines, likeness: Likeness, header: Sequence[str] | None
) -> Iterator[Cells]:
    """`first` are the lines in which to look for a header, unless one is given."""
    skipped, delimiter, header = _find_header(first, likeness, header)
    # Spaces are layout only if the header is laid out with them too.
    unquoted = re.sub(r'"[^"]*"', "", first[skipped - 1][1]) if skipped else ""
    padded = f"{delimiter} " in unquoted or f" {delimiter}" in unquoted
    form = f"text split by {delimiter!r}, " + (f"header on line {skipped}" if skipped else "no header")
    rows = _rows(chain(first[skipped:], rest), delimiter, len(header), padded)
    return table_cells(header, rows, form, delimiter, padded=padded)


def _find_header(
    first: Sequence[tuple[int, str]], likeness: Likeness, given: Sequence[str] | None
) -> tuple[int, str, Sequence[str]]:
    """How many lines come before the rows, the delimiter, and the columns' names."""
    readings = [
        (number, delimiter, _split(iter([line]), delimiter, padded=True, strict=False)[: MAX_COLUMNS + 1])
        for number, line in first
        if line.strip()
        for delimiter in DELIMITERS
    ]
    if not readings:
        raise ButforError("it is empty")
    if given:
        return 0, max(readings, key=lambda reading: len(reading[2]))[1], given
    return max(readings, key=lambda reading: (likeness(reading[2]), len(reading[2])))


def _split(lines: Iterator[str], delimiter: str, *, padded: bool, strict: bool = True) -> list[str]:
    """The cells of the row that starts at the first of these lines."""
    if delimiter == "::":  # the csv module takes one character
        lines, delimiter = (line.replace("::", "\x1f") for line in lines), "\x1f"
    return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=padded, strict=strict))


def _rows(lines: Lines, delimiter: str, width: int, padded: bool) -> Iterator[tuple[int, list[str], int]]:
    for number, line in lines:
        if '"' not in line:
            yield number, line.rstrip("\r\n").split(delimiter), len(line)
        elif delimiter == "\t" and not padded and (cells := _whole_row(line, width)):
            yield number, cells, len(line)
        else:
            taken = [line]
            try:
                cells = _split(_going_on(number, taken, lines), delimiter, padded=padded)
            except csv.Error as error:
                raise ButforError(f"line {number}: a quote is misplaced or unclosed ({error})") from None
            if delimiter == "\t" and len(taken) > 1 and all(each.count("\t") == width - 1 > 0 for each in taken):
                raise ButforError(f"line {number}: a quote opens here and takes in the rows after it: close it")
            yield number, cells, sum(map(len, taken))


def _whole_row(line: str, width: int) -> list[str] | None:
    """Most programs that write tabs quote nothing. So in a line that has all its cells, a stray quote is text."""
    cells = line.rstrip("\r\n").split("\t")
    if len(cells) != width or _UNCLOSED.fullmatch(cells[-1]):
        return None
    return [quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell)) else cell for cell in cells]


def _going_on(number: int, taken: list[str], lines: Lines) -> Iterator[str]:
    """A row's first line, which is in `taken`, and then as many as its quotes take in, which are added."""
    yield taken[0]
    size = len(taken[0])
    for _, line in lines:
        if (size := size + len(line)) > MAX_ROW:
            raise ButforError(f"line {number}: a quote is unclosed, or the row {TOO_LONG}")
        taken.append(line)
        yield line
