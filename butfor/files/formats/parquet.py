"""Parquet."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow
import pyarrow.parquet
from pyarrow import types

from butfor.errors import ButforError
from butfor.files.cells import CHUNK_ROWS, Cells, as_text

_BATCH_CELLS = 30_000_000  # Arrow keeps some bytes even for an empty one


@dataclass(frozen=True, kw_only=True)
class Batch(Cells):
    """Rows as Arrow has them."""

    batch: Any

    def text(self, *headers: str) -> pl.Series:
        return pl.concat(_as_text(self.batch[header]).fill_null("").alias("") for header in headers)

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        """Only the cells that are there are converted, as a wide file has few."""
        places, cells = [pl.Series(dtype=pl.UInt32)], [pl.Series(dtype=pl.String)]
        for column in map(self.batch.column, headers):
            places.append(pl.Series(column.is_valid()).arg_true())
            cells.append(_as_text(column.drop_null()).alias(""))
        owners = np.repeat(range(len(headers)), [len(each) for each in places[1:]]).astype(int)
        header = pl.Series(headers, dtype=pl.String).gather(owners)
        stated = pl.DataFrame({"place": pl.concat(places), "header": header, "cell": pl.concat(cells)})
        return stated.filter(pl.col("cell") != "")

    def nested(self, header: str) -> Sequence[object]:
        column = self.batch[header]
        return column.to_pylist(maps_as_pydicts="lossy") if types.is_nested(column.type) else super().nested(header)


def read_parquet(stream: IO[bytes]) -> Iterator[Cells]:
    """From a stream that can seek."""
    try:
        file, line = pyarrow.parquet.ParquetFile(stream), 1
        fields = [field for field in file.schema_arrow if not field.name.startswith("__index_level_")]
        rows = min(CHUNK_ROWS, _BATCH_CELLS // (file.metadata.num_columns + 1) + 1)
        for batch in chain(file.iter_batches(rows), [file.schema_arrow.empty_table()]):
            yield Batch(
                headers=[field.name for field in fields],
                lines=pl.int_range(line, line := line + batch.num_rows, eager=True),
                form="Parquet",
                decimals={field.name for field in fields if types.is_decimal(field.type)},
                batch=batch,
            )
    except pyarrow.ArrowException as error:
        raise ButforError(f"it cannot be read as Parquet: {error}") from None


def _as_text(column: Any) -> pl.Series:
    kind = column.type.value_type if types.is_dictionary(column.type) else column.type
    if types.is_nested(kind):
        return as_text(column.to_pylist(maps_as_pydicts="lossy"))
    if types.is_floating(kind):  # as pandas keeps whole numbers that have gaps among them
        return pl.Series(column).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if any(is_usual(kind) for is_usual in _USUAL):
        return pl.Series(column).cast(pl.String)
    return pl.Series([_unusual(value) for value in column.to_pylist()], dtype=pl.String)


_USUAL = (
    *(types.is_string, types.is_large_string, types.is_string_view, types.is_boolean, types.is_integer),
    *(types.is_timestamp, types.is_date, types.is_time, types.is_decimal128),
)


def _unusual(value: object) -> str | None:
    """A UUID, a duration, JSON, a very long decimal, or bytes, which older writers use for text."""
    if not isinstance(value, bytes):
        return None if value is None else str(value)
    text = value.decode(errors="replace")
    return value.hex() if "\ufffd" in text or "\0" in text else text
