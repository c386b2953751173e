"""Filling in the cells that an export writes only in the first row of a product or an order."""

import re

import polars as pl

from butfor.files.cells import Cells, overlay
from butfor.files.headers import Headers
from butfor.files.layout import InheritedColumns


class CellFiller:
    """A filler of the columns that one file writes only in the first row of each product or order.

    It remembers each chunk's last row for the next chunk.
    """

    def __init__(self, inherited: InheritedColumns) -> None:
        self._key_names = inherited.key.split("|")
        self._pattern = re.compile(inherited.pattern, re.IGNORECASE)
        self._last_key: str | None = None
        self._last_cells: dict[str, str] = {}  # by header

    def fill_down(self, cells: Cells, headers: Headers) -> Cells:
        """Return the next chunk with the empty cells of its inherited columns filled from the row above.

        Cells are filled only within a run of rows with the same key, such as an order's number. A row with no key
        continues the run above it.
        """
        key_header = self._find_key_header(headers)
        if key_header is None or cells.lines.is_empty():
            return cells
        keys = _forward_fill(self._last_key, cells.text(key_header).replace("", None))
        starts_run = keys.ne_missing(keys.shift())[1:]
        self._last_key = keys[-1]

        filled = {}
        for header in filter(self._pattern.fullmatch, cells.headers):
            column = cells.text(header)
            own_cells = pl.select(pl.when(starts_run | (column != "")).then(column)).to_series()
            filled[header] = _forward_fill(self._last_cells.get(header, ""), own_cells)[1:]
            self._last_cells[header] = filled[header][-1]
        return overlay(cells, filled)

    def _find_key_header(self, headers: Headers) -> str | None:
        for name in self._key_names:
            if matches := headers.named(name):
                return matches[0]
        return None


def _forward_fill(previous: str | None, cells: pl.Series) -> pl.Series:
    """Return `previous` followed by the cells, with each null replaced by the value before it."""
    return pl.Series([previous], dtype=pl.String).append(cells).forward_fill()
