"""Dotted paths into nested cells. One that goes through a list gives a row for each member."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import Cells, as_cell, overlaid, parse_json


@dataclass
class _Step:
    """Where some paths have got to."""

    ends: list[str] = field(default_factory=list)  # those that end here
    onward: dict[str, "_Step"] = field(default_factory=dict)


def follow(cells: Cells, paths: Mapping[str, Sequence[str]], *, keep_empty: bool) -> Cells:
    """With a column for each path, which is a header and the keys after it. A row whose list has no member goes,
    unless it is to `keep_empty`."""
    if not paths:
        return cells
    start = _Step()
    for name, keys in paths.items():
        step = start
        for key in keys:
            step = step.onward.setdefault(key, _Step())
        step.ends.append(name)

    places, rows = [], []
    for place, values in enumerate(zip(*map(cells.nested, start.onward), strict=True)):
        try:
            found = _rows(dict(zip(start.onward, values, strict=True)), start, keep_empty)
        except ButforError as error:
            raise ButforError(f"line {cells.lines[place]}: {error}") from None
        rows += found
        places += [place] * len(found)
    columns = {name: pl.Series([row.get(name) for row in rows], dtype=pl.String) for name in paths}
    return overlaid(cells, columns, pl.Series(places, dtype=pl.UInt32))


def _rows(value: object, step: _Step, keep_empty: bool) -> list[dict[str, str]]:
    if step.onward and isinstance(value, str) and value[:1] in ("[", "{"):  # as a CSV file has it
        with suppress(ValueError, RecursionError):
            value = parse_json(value)
    if isinstance(value, list):
        return [row for member in value for row in _rows(member, step, keep_empty)] or [{}] * keep_empty
    shared: dict[str, str] = dict.fromkeys(step.ends, _text(value)) if step.ends else {}
    lists = {}
    for key, onward in step.onward.items():
        if isinstance(value, dict) and (inner := value.get(key)) is not None:
            if not onward.onward and isinstance(inner, str) and len(onward.ends) == 1:  # most are
                shared[onward.ends[0]] = inner
            elif len(found := _rows(inner, onward, keep_empty)) == 1:
                shared |= found[0]
            else:
                lists[key] = found
    if len(lists) > 1 and all(lists.values()):
        raise ButforError(f"the paths go through the lists {' and '.join(lists)}, and a row can follow only one")
    return [shared | row for row in max(lists.values(), key=len)] if lists else [shared]


def _text(value: object) -> str:
    if isinstance(value, dict | bool | None):
        return as_cell(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
