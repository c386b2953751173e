"""Writing a table of very many columns, most of them empty, at a cost that follows the cells that exist."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import orjson
import polars as pl
import pyarrow
import pyarrow.parquet

from butfor.files.cells import as_cell

_ROW_GROUP = 10_000


@dataclass(frozen=True)
class SparseTable:
    """Rows that have only some of the columns. Where those are few, it is best written as frames."""

    schema: pl.Schema
    rows: Generator[Mapping[str, Any], None, None]

    def close(self) -> None:
        """Let go of whatever its rows come from."""
        self.rows.close()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield self.schema.to_frame()
        while chunk := list(islice(self.rows, _ROW_GROUP)):
            yield pl.DataFrame(chunk, self.schema)


def write_sparse(file: Any, table: SparseTable, form: str, guarded: str) -> int:
    """Row by row, as a frame would hold every empty cell. `form` is an extension. Returns how many rows."""
    if form == ".parquet":
        return _parquet(file, table)
    if form not in (".csv", ".tsv"):
        return sum(bool(file.write(orjson.dumps(row) + b"\n")) for row in table.rows)
    places, formula = {name: place for place, name in enumerate(table.schema)}, re.compile(guarded, re.DOTALL)

    def write(row: Mapping[str, Any]) -> int:
        cells = [""] * len(places)
        for name, value in row.items():
            text = as_cell(value)
            text = "'" * bool(formula.match(text)) + text
            cells[places[name]] = '"' + text.replace('"', '""') + '"' if re.search(r'[",\t\r\n]', text) else text
        file.write(("," if form == ".csv" else "\t").join(cells).encode() + b"\n")
        return 1

    write({name: name for name in places})
    return sum(map(write, table.rows))


def _parquet(file: Any, table: SparseTable) -> int:
    schema, rows = table.schema.to_frame().to_arrow().schema, 0
    with pyarrow.parquet.ParquetWriter(file, schema, write_statistics=False) as writer:
        while chunk := list(islice(table.rows, _ROW_GROUP)):
            stated: dict[str, dict[int, Any]] = defaultdict(dict)
            for place, row in enumerate(chunk):
                for name, value in row.items():
                    stated[name][place] = value
            columns = [_sparse_array(stated[field.name], len(chunk), field.type) for field in schema]
            writer.write_table(pyarrow.Table.from_arrays(columns, schema=schema))
            rows += len(chunk)
    return rows


def _sparse_array(values: Mapping[int, Any], length: int, kind: Any) -> Any:
    """In pieces, so that the gaps between the values take no room."""
    if len(values) * 20 > length:
        return pyarrow.array(map(values.get, range(length)), kind)
    gap, pieces, done = _nulls(kind), list[Any](), 0
    for place, value in values.items():
        pieces += gap[: place - done], pyarrow.array([value], kind)
        done = place + 1
    return pyarrow.chunked_array([*pieces, gap[: length - done]], kind)


@cache
def _nulls(kind: Any) -> Any:
    return pyarrow.nulls(_ROW_GROUP, kind)
