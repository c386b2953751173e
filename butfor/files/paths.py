"""Dotted paths into nested cells. A path that goes through a list gives a row for each of the list's members."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import Cells, as_cell, overlay, parse_json


@dataclass
class _PathNode:
    """A node in the tree that the paths make, where paths that start with the same keys share a branch."""

    ending_paths: list[str] = field(default_factory=list)  # the names of those that end here
    children: dict[str, "_PathNode"] = field(default_factory=dict)  # by the next key


def follow_paths(cells: Cells, paths: Mapping[str, Sequence[str]], *, keep_empty: bool) -> Cells:
    """Return a chunk with a column added for each path into its nested cells.

    `paths` maps each new column's name to a header and the keys that follow it. Where the paths go through a list, the
    row is repeated for each member. A row whose list is empty is left out, unless `keep_empty` is set.

    Raises:
        ButforError: The paths go through two lists of one row.
    """
    if not paths:
        return cells
    root = _build_tree(paths)
    headers = list(root.children)
    nested_rows = zip(*(cells.nested(header) for header in headers), strict=True)

    places = []
    flat_rows = []
    for place, values in enumerate(nested_rows):
        try:
            flattened = _flatten(dict(zip(headers, values, strict=True)), root, keep_empty)
        except ButforError as error:
            raise ButforError(f"line {cells.lines[place]}: {error}") from None
        flat_rows += flattened
        places += [place] * len(flattened)
    columns = {name: pl.Series([row.get(name) for row in flat_rows], dtype=pl.String) for name in paths}
    return overlay(cells, columns, pl.Series(places, dtype=pl.UInt32))


def _build_tree(paths: Mapping[str, Sequence[str]]) -> _PathNode:
    """Return the root of the tree of these paths, whose children are the headers."""
    root = _PathNode()
    for name, keys in paths.items():
        node = root
        for key in keys:
            node = node.children.setdefault(key, _PathNode())
        node.ending_paths.append(name)
    return root


def _flatten(value: object, node: _PathNode, keep_empty: bool) -> list[dict[str, str]]:
    """Return the rows that a nested value gives, each with the text at the end of the paths below `node`."""
    if node.children and isinstance(value, str) and value[:1] in ("[", "{"):  # JSON in a cell, as a CSV file has it
        with suppress(ValueError, RecursionError):
            value = parse_json(value)
    if isinstance(value, list):
        rows = []
        for member in value:
            rows += _flatten(member, node, keep_empty)
        return [{}] if keep_empty and not rows else rows

    shared: dict[str, str] = dict.fromkeys(node.ending_paths, _as_text(value)) if node.ending_paths else {}
    if not isinstance(value, dict):
        return [shared]
    rows_by_list = {}
    for key, child in node.children.items():
        inner = value.get(key)
        if inner is None:
            continue
        if not child.children and isinstance(inner, str) and len(child.ending_paths) == 1:  # a short cut for most
            shared[child.ending_paths[0]] = inner
            continue
        rows = _flatten(inner, child, keep_empty)
        if len(rows) == 1:
            shared |= rows[0]
        else:
            rows_by_list[key] = rows
    if not rows_by_list:
        return [shared]
    if len(rows_by_list) > 1 and all(rows_by_list.values()):
        lists = " and ".join(rows_by_list)
        raise ButforError(f"the paths go through the lists {lists}, and a row can follow only one")
    return [shared | row for row in max(rows_by_list.values(), key=len)]


def _as_text(value: object) -> str:
    """Return the value at the end of a path as text. A whole number has no decimals."""
    if isinstance(value, dict | bool | None):
        return as_cell(value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
