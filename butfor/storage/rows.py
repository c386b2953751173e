"""Inserting many rows in one statement.

A driver's `executemany` gives up the interpreter for each row, and next to a busy event loop it
waits milliseconds to get it back. One statement waits once.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from sqlalchemy import Connection, Table

Row = Mapping[str, Any]

ONE_STATEMENT = 1500  # rows; SQLite takes 32,766 parameters


def to_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def quoted(columns: Sequence[str]) -> str:
    return ", ".join(f'"{column}"' for column in columns)


def insert_rows(
    connection: Connection, table: Table, rows: Sequence[Row], on_conflict: str = "DO NOTHING"
) -> int:
    """Returns how many were written. A column that a row leaves out is null."""
    columns = table.columns.keys()
    insert = f"INSERT INTO {table.name} ({quoted(columns)})"
    if rows and connection.dialect.name == "postgresql":
        source = f"SELECT * FROM json_populate_recordset(NULL::{table.name}, %s::json)"
        statement = f"{insert} {source} ON CONFLICT {on_conflict}"
        return connection.exec_driver_sql(statement, (to_json(rows),)).rowcount
    written = 0
    for start in range(0, len(rows), ONE_STATEMENT):
        chunk = rows[start : start + ONE_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(columns))})"] * len(chunk))
        values = tuple(row.get(column) for row in chunk for column in columns)
        statement = f"{insert} VALUES {marks} ON CONFLICT {on_conflict}"
        written += connection.exec_driver_sql(statement, values).rowcount
    return written
