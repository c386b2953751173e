"""Reading Parquet."""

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

_MAX_BATCH_CELLS = 30_000_000  # Arrow keeps some bytes even for an empty cell
_PANDAS_INDEX = "__index_level_"

# The tests for the Arrow types that Polars can cast to text.
_CASTABLE_TYPES = (
    types.is_string,
    types.is_large_string,
    types.is_string_view,
    types.is_boolean,
    types.is_integer,
    types.is_timestamp,
    types.is_date,
    types.is_time,
    types.is_decimal128,
)


@dataclass(frozen=True, kw_only=True)
class ParquetCells(Cells):
    """A chunk of a Parquet file's rows, held as an Arrow record batch."""

    batch: Any

    def text(self, *headers: str) -> pl.Series:
        """Return the named columns as one series of text, one column after another, with "" for each null."""
        return pl.concat(_arrow_as_text(self.batch[header]).fill_null("").alias("") for header in headers)

    def stated(self, headers: Sequence[str]) -> pl.DataFrame:
        """Return the `place` (row index), `header` and `cell` of each non-empty cell of these columns.

        Only the cells that are not null are converted, since a wide file has few.
        """
        places = [pl.Series(dtype=pl.UInt32)]
        cells = [pl.Series(dtype=pl.String)]
        counts = []
        for header in headers:
            column = self.batch.column(header)
            places.append(pl.Series(column.is_valid()).arg_true())
            cells.append(_arrow_as_text(column.drop_null()).alias(""))
            counts.append(len(places[-1]))
        header_indices = np.repeat(range(len(headers)), counts).astype(int)
        stated = pl.DataFrame(
            {
                "place": pl.concat(places),
                "header": pl.Series(headers, dtype=pl.String).gather(header_indices),
                "cell": pl.concat(cells),
            }
        )
        return stated.filter(pl.col("cell") != "")

    def nested(self, header: str) -> Sequence[object]:
        """Return a column of lists, structs or maps as Python lists and dictionaries, and any other column as text."""
        column = self.batch[header]
        if types.is_nested(column.type):
            values: list[object] = column.to_pylist(maps_as_pydicts="lossy")
            return values
        return super().nested(header)


def read_parquet(stream: IO[bytes]) -> Iterator[Cells]:
    """Yield a Parquet file's rows as chunks of cells, numbered as lines from 1. The stream must be able to seek.

    Raises:
        ButforError: It is not valid Parquet.
    """
    try:
        file = pyarrow.parquet.ParquetFile(stream)
        fields = [field for field in file.schema_arrow if not field.name.startswith(_PANDAS_INDEX)]
        batch_rows = min(CHUNK_ROWS, _MAX_BATCH_CELLS // (file.metadata.num_columns + 1) + 1)
        first_line = 1
        # An empty batch comes last, so that a file with no rows has a chunk too.
        for batch in chain(file.iter_batches(batch_rows), [file.schema_arrow.empty_table()]):
            yield ParquetCells(
                headers=[field.name for field in fields],
                lines=pl.int_range(first_line, first_line + batch.num_rows, eager=True),
                format_description="Parquet",
                decimal_headers={field.name for field in fields if types.is_decimal(field.type)},
                batch=batch,
            )
            first_line += batch.num_rows
    except pyarrow.ArrowException as error:
        raise ButforError(f"it cannot be read as Parquet: {error}") from None


def _arrow_as_text(column: Any) -> pl.Series:
    """Return an Arrow array of any type as a series of text."""
    arrow_type = column.type.value_type if types.is_dictionary(column.type) else column.type
    if types.is_nested(arrow_type):
        return as_text(column.to_pylist(maps_as_pydicts="lossy"))
    if types.is_floating(arrow_type):  # pandas stores whole numbers as floats if they have gaps among them
        return pl.Series(column).fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if any(is_of_type(arrow_type) for is_of_type in _CASTABLE_TYPES):
        return pl.Series(column).cast(pl.String)
    return pl.Series([_unusual_as_text(value) for value in column.to_pylist()], dtype=pl.String)


def _unusual_as_text(value: object) -> str | None:
    """Return a UUID, a duration, JSON, a very long decimal or bytes as text.

    Older writers use bytes for text, so bytes are decoded if they can be, and are otherwise written in hexadecimal.
    """
    if not isinstance(value, bytes):
        return None if value is None else str(value)
    text = value.decode(errors="replace")
    return value.hex() if "\ufffd" in text or "\0" in text else text
