"""Frames into a file of the format that its name asks for, a chunk at a time."""

import gzip
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from butfor.errors import ButforError
from butfor.files.formats.tables import FORMULA
from butfor.files.sparse import SparseTable, write_sparse

# For output that programs join on: only what could do harm, so not an id like -Kx9.
HARMFUL = r"'*(?:=|[@\t\r+-].*[(|!])"
FORMATS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_FEW_COLUMNS = 50  # up to this many, JSON Lines has a null for each that a row lacks


def write_table(path: Path, frames: Iterable[pl.DataFrame], guarded: str = FORMULA) -> int:
    """Returns how many rows it wrote. `-` is CSV on standard output. The first frame gives the columns, so there must
    be one."""
    form = ".csv" if str(path) == "-" else Path(path.name.lower().removesuffix(".gz")).suffix
    if form not in FORMATS:
        raise ButforError(f"{path}: the name must end in one of {', '.join(FORMATS)}")
    with _replacing(path) as file:
        if isinstance(frames, SparseTable) and len(frames.schema) > _FEW_COLUMNS:
            return write_sparse(file, frames, form, guarded)
        if form == ".parquet":
            return _parquet(file, frames)
        rows = 0
        for number, frame in enumerate(frames):
            frame = frame.with_columns(pl.col(pl.Datetime).dt.strftime("%Y-%m-%dT%H:%M:%S%.6fZ"))
            if form in (".csv", ".tsv"):
                frame, separator = _inert(frame, guarded), "," if form == ".csv" else "\t"
                text = frame.write_csv(include_header=not number, separator=separator)
            else:
                text = frame.write_ndjson()
            file.write(text.encode())
            rows += frame.height
        return rows


@contextmanager
def _replacing(path: Path) -> Iterator[Any]:
    """The file appears only once it is whole."""
    if str(path) == "-":
        yield sys.stdout.buffer
        return
    partial = path.with_name(f".{path.name}.partial")
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(partial, "wb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        raise ButforError(f"{path}: {error.strerror}") from None
    finally:
        partial.unlink(missing_ok=True)


def _inert(frame: pl.DataFrame, guarded: str) -> pl.DataFrame:
    """No cell or header that a spreadsheet would run. Imports take the apostrophe off again."""
    pattern = f"(?s)^({guarded})"
    frame = frame.with_columns(pl.col(pl.String).str.replace(pattern, "'$1"))
    frame.columns = pl.Series(frame.columns).str.replace(pattern, "'$1").to_list()
    return frame


def _parquet(file: Any, frames: Iterable[pl.DataFrame]) -> int:
    import pyarrow.parquet

    tables = (frame.to_arrow() for frame in frames)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
        writer.write_table(first)
        rows: int = first.num_rows
        for table in tables:
            writer.write_table(table)
            rows += table.num_rows
    return rows
