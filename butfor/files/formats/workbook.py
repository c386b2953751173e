"""One sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from itertools import islice
from typing import IO, Any
from xml.etree.ElementTree import ParseError

import openpyxl

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG, Cells
from butfor.files.formats.tables import HEADER_LINES, Likeness, table_cells

MAX_UNPACKED = 1 << 30  # bytes
MAX_STRINGS = 128 << 20  # bytes of the texts that its sheets share, which are held in memory
MAX_ROWS = 1 << 20  # as in a spreadsheet

_PARSED = re.compile(r"(?!.*(?:pivotCache|calcChain|/media/)).*\.(?:xml|rels)")
_ROW_END = re.compile(rb"</(?:\w+:)?(?:row|si)>")


def read_workbook(
    stream: IO[bytes], likeness: Likeness, header: Sequence[str] | None, sheet_name: str | None
) -> Iterator[Cells]:
    """The sheet of that name, or else the one whose header is most like the one that is wanted."""
    try:
        _check_sizes(zipfile.ZipFile(stream))
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            sheet, skipped, found = _choose(book.worksheets, likeness, sheet_name)
            names, skipped = (header, 0) if header else (found, skipped)
            rows = (
                (number, row + [""] * (len(names) - len(row)), sum(map(len, row)) + len(row) + len(names))
                for number, row in islice(_rows(sheet), skipped, None)
            )
            heading = f"header in row {skipped}" if skipped else "no header"
            yield from table_cells(names, rows, f"the workbook's sheet {sheet.title!r}, {heading}")
    except (zipfile.BadZipFile, ParseError, LookupError, ValueError, TypeError) as error:
        raise ButforError(f"it cannot be read as an xlsx workbook: {error}") from None


def _check_sizes(archive: zipfile.ZipFile) -> None:
    """Before anything is parsed. A part cannot unpack to more than the archive says."""
    if "xl/workbook.xml" not in archive.namelist():
        raise ButforError("it is a zip archive but no xlsx workbook: unpack it, or save it as xlsx or CSV")
    parts = [part for part in archive.infolist() if _PARSED.fullmatch(part.filename)]
    if sum(part.file_size for part in parts) > MAX_UNPACKED:
        raise ButforError(f"it unpacks to more than the limit of {MAX_UNPACKED >> 20:,} MiB: save it as CSV")
    for part in (part for part in parts if part.file_size > MAX_ROW):
        if "/worksheets/" not in part.filename and part.file_size > MAX_STRINGS:
            raise ButforError(f"its texts take more than the limit of {MAX_STRINGS >> 20} MiB: save it as CSV")
        with archive.open(part) as content:
            number, size = 1, 0
            while block := content.read(1 << 20):
                ends = _ROW_END.split(block)
                if size + len(ends[0]) > MAX_ROW:
                    raise ButforError(f"row or text {number} of {part.filename} {TOO_LONG}")
                number, size = number + len(ends) - 1, len(ends[-1]) + size * (len(ends) == 1)


def _choose(sheets: Sequence[Any], likeness: Likeness, name: str | None) -> tuple[Any, int, list[str]]:
    """A sheet, the number of its header's row, and that row."""
    wanted = [sheet for sheet in sheets if (sheet.title == name if name else sheet.sheet_state == "visible")]
    if not wanted:
        raise ButforError(f"it has no sheet {name!r}, only {', '.join(repr(sheet.title) for sheet in sheets)}")
    headers = []
    for sheet in wanted:
        if first := [(number, row) for number, row in islice(_rows(sheet), HEADER_LINES) if any(row)]:
            number, row = max(first, key=lambda each: (likeness(each[1]), sum(map(bool, each[1]))))
            headers.append((sheet, number, row))
    if not headers:
        raise ButforError("it is empty")
    most = max(likeness(row) for *_, row in headers)
    best = [each for each in headers if likeness(each[2]) == most]
    if len(best) > 1:
        titles = [repr(sheet.title) for sheet, *_ in best]
        raise ButforError(f"the rows could be on the sheet {' or '.join(titles)}: choose, as in --sheet {titles[0]}")
    return best[0]


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # which some programs state wrongly
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if number > MAX_ROWS:
            raise ButforError(f"the sheet {sheet.title!r} has more than the limit of {MAX_ROWS:,} rows")
        yield number, list(map(_text, row))


def _text(value: object) -> str:
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return "" if value is None else str(value).removesuffix(".0") if isinstance(value, float) else str(value)
