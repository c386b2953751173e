"""Moving Polars frames in and out of the database, a chunk at a time."""

from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import Connection, Select, Table

from butfor.database.rows import Row, driver, quoted

CHUNK_ROWS = 50_000
_CHUNK_BYTES = 16 << 20

Rows = Select[*tuple[Any, ...]]  # a query
Frames = Iterator[pl.DataFrame]  # chunks of rows; there is always one, which may be empty


def schema_of(query: Rows) -> pl.Schema:
    """Its columns' names and types in a frame."""
    return pl.Schema({name: c.type.python_type for name, c in query.selected_columns.items()})


def read_frames(
    connection: Connection, query: Rows, parameters: Row | None = None, rows: int = CHUNK_ROWS
) -> Iterator[pl.DataFrame]:
    """A query's rows in chunks. There is always one, so that an empty result has columns too."""
    schema = schema_of(query)
    with connection.execute(query, parameters, execution_options={"yield_per": rows}) as result:
        chunks = (
            pl.DataFrame(list(zip(*chunk, strict=True)), schema, orient="col") for chunk in result.partitions(rows)
        )
        yield next(chunks, schema.to_frame())
        yield from chunks


def read_in_bulk(connection: Connection, query: Rows, parameters: Row) -> Iterator[pl.DataFrame]:
    """As `read_frames`, for a query of millions of rows whose parameters are plain values. Postgres copies them out,
    which is thrice as quick and lets it work in parallel; but the connection can do nothing else until the last."""
    if connection.dialect.name != "postgresql":
        yield from read_frames(connection, query, parameters)
        return
    schema, lines = schema_of(query), bytearray()
    as_text = {name: pl.String if kind == pl.Boolean else kind for name, kind in schema.items()}

    def frame() -> pl.DataFrame:
        # With a header, so that no user's text comes first, where it could pass for a byte-order mark.
        rows = pl.read_csv(schema.to_frame().write_csv().encode() + lines, schema=as_text)
        lines.clear()
        return rows.with_columns(pl.col(name) == "t" for name, kind in schema.items() if kind == pl.Boolean)

    compiled = query.compile(connection).construct_expanded_state(parameters)
    statement = f"COPY ({compiled.statement}) TO STDOUT (FORMAT csv)"
    with driver(connection).cursor() as cursor, cursor.copy(statement, compiled.parameters) as copy:
        for line in copy:
            lines += line
            if len(lines) > _CHUNK_BYTES:
                yield frame()
    yield frame()


def write_frame(connection: Connection, table: Table, frame: pl.DataFrame, *, skip_known: bool = False) -> int:
    """Insert a frame's rows, and return how many were written. `skip_known` passes over keys that are there already."""
    columns = quoted(frame.columns)
    insert = f"INSERT INTO {table.name} ({columns})"
    conflict = "ON CONFLICT DO NOTHING" if skip_known else ""
    if frame.is_empty():
        return 0
    if connection.dialect.name == "sqlite":
        statement = f"{insert} VALUES ({','.join('?' * frame.width)}) {conflict}"
        return int(driver(connection).executemany(statement, frame.iter_rows(buffer_size=5000)).rowcount)
    if not skip_known:
        _copy(connection, table.name, frame)
        return frame.height
    connection.exec_driver_sql(f"CREATE TEMP TABLE arrivals (LIKE {table.name}) ON COMMIT DROP")
    _copy(connection, "arrivals", frame)
    statement = f"{insert} SELECT {columns} FROM arrivals {conflict}"
    return connection.exec_driver_sql(statement).rowcount


def _copy(connection: Connection, table: str, frame: pl.DataFrame) -> None:
    statement = f"COPY {table} ({quoted(frame.columns)}) FROM STDIN (FORMAT csv)"
    with driver(connection).cursor() as cursor, cursor.copy(statement) as copy:
        copy.write(frame.write_csv(include_header=False, quote_style="non_numeric"))


def is_in_sorted(values: pl.Expr, keys: pl.Series) -> pl.Expr:
    """As `is_in`, which would hash all the keys again for every chunk. They are in order, and may be many."""
    if keys.is_empty():
        return pl.lit(False)
    return pl.lit(keys).gather(pl.lit(keys).search_sorted(values).clip(upper_bound=len(keys) - 1)) == values
