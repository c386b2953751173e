"""What delimited text and a workbook's sheet share: a header somewhere near the top, and rows of text under it."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np
import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import Cells, chunked

HEADER_LINES = 30  # how far down a header is looked for
MAX_COLUMNS = 16_384  # as in a spreadsheet

# A spreadsheet would run these as formulas, so exports put an apostrophe before them.
FORMULA = r"'*(?:[=@\t\r]|[+-].*[^0-9.])"
_GUARDED = f"(?s)^'({FORMULA})"

Likeness = Callable[[Sequence[str]], int]  # of a line's cells to the header that is wanted


@dataclass(frozen=True, kw_only=True)
class TableRows(Cells):
    """Rows that have their cells in the order of the header."""

    flat: pl.Series  # every cell, row after row
    width: int
    places: Mapping[str, int]
    padded: bool

    def text(self, *headers: str) -> pl.Series:
        starts = np.arange(0, len(self.flat), self.width)
        cells = self.flat.gather(np.add.outer([self.places[header] for header in headers], starts).ravel())
        if cells.str.starts_with("'").any():
            cells = cells.str.replace(_GUARDED, "$1")
        return cells.str.strip_chars() if self.padded else cells


def table_cells(
    header: Sequence[str],
    sized_rows: Iterable[tuple[int, list[str], int]],
    form: str,
    delimiter: str | None = None,
    *,
    padded: bool = False,
) -> Iterator[Cells]:
    """From a header, and each row with its line and size. If cells are `padded`, the spaces around them are layout."""
    if len(header) > MAX_COLUMNS:
        raise ButforError(f"it has more than the limit of {MAX_COLUMNS:,} columns: save it as JSON Lines")
    names = [re.sub(_GUARDED, r"\1", name.strip()) for name in header]
    places = {name: place for place, name in enumerate(names) if name and name[:9] != "Unnamed: "}
    if twice := [name for name, count in Counter(names).items() if count > 1 and name in places]:
        raise ButforError(f"it has two columns named {twice[0]!r}")
    needed = max(places.values(), default=0) + 1
    for lines, rows in chunked(sized_rows):
        faults, width = [], len(names)
        if set(map(len, rows)) != {width}:
            fits = [len(row) >= needed and not any(row[len(names) :]) for row in rows]
            faults = [
                (line, f"{len(row)} fields, where the header has {len(names)}")
                for line, row, fit in zip(lines, rows, fits, strict=True)
                if not fit and "".join(row).strip()
            ]
            rows, lines, width = [row[:needed] for row in compress(rows, fits)], list(compress(lines, fits)), needed
        yield TableRows(
            headers=list(places),
            lines=pl.Series(lines, dtype=pl.Int64),
            form=form,
            delimiter=delimiter,
            faults=faults,
            flat=pl.Series(list(chain.from_iterable(rows)), dtype=pl.String),
            width=width,
            places=places,
            padded=padded,
        )
