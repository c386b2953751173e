"""Many rows or values in one statement.

A driver's `executemany` gives up the interpreter for each row, and next to a busy event loop it
waits milliseconds to get it back. One statement waits once.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

import orjson
from psycopg import ClientCursor
from sqlalchemy import JSON, BigInteger, ColumnElement, Connection, Integer, Table, cast, func, select, type_coerce
from sqlalchemy.sql.elements import OperatorExpression

T = TypeVar("T")
Row = Mapping[str, Any]

ONE_STATEMENT = 1500  # rows; SQLite takes 32,766 parameters


def to_json(value: object) -> str:
    """As text, which is how both engines keep it."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode()


def quoted(columns: Sequence[str]) -> str:
    """Columns' names as a list in SQL."""
    return ", ".join(f'"{column}"' for column in columns)


def among(connection: Connection, column: ColumnElement[T], values: Sequence[T]) -> ColumnElement[bool]:
    """As `in_`, with any number of values in one parameter. They are noted on the subquery too, for the archive.

    An expression has no index, and where Postgres expects few rows it would compare each with every value in turn.
    `IS TRUE` keeps it from making a join of that, so it hashes the values.
    """
    unnest = func.json_each if connection.dialect.name == "sqlite" else func.json_array_elements_text
    value = unnest(type_coerce(values, JSON)).table_valued("value").c.value
    members = select(cast(value, BigInteger) if isinstance(column.type, Integer) else value)
    is_member = column.in_(members.execution_options(members=values))
    return is_member.is_(True) if isinstance(column, OperatorExpression) else is_member


def driver(connection: Connection) -> Any:
    """The sqlite3 or psycopg connection underneath, in the same transaction. On the request path
    SQLAlchemy's own work on a statement costs as much as the database's."""
    return connection.connection.driver_connection


def look_up(connection: Connection, statements: Mapping[str, str], parameters: Row) -> list[Any]:
    """The rows of a query that someone waits for, given in each dialect. By its estimates for a large table, Postgres
    would spend up to a second compiling it first; this forbids that, in the same round trip."""
    statement, raw = statements[connection.dialect.name], driver(connection)
    if connection.dialect.name == "sqlite":
        return list(raw.execute(statement, parameters))
    cursor = ClientCursor(raw).execute(f"SET LOCAL jit = off; {statement}", parameters)
    cursor.nextset()
    return cursor.fetchall()


@cache
def _insert_into(table: Table) -> tuple[list[str], str]:
    columns = [column.name for column in table.columns]
    return columns, f"INSERT INTO {table.name} ({quoted(columns)})"


def insert_from_json(table: Table, on_conflict: str, where: str = "true") -> str:
    """An INSERT for Postgres that takes all the rows in one JSON parameter."""
    columns, insert = _insert_into(table)  # by name, so that it still works once a migration has added one
    source = f"SELECT {quoted(columns)} FROM json_populate_recordset(NULL::{table.name}, %s::json)"
    return f"{insert} {source} WHERE {where} ON CONFLICT {on_conflict}"


def insert_rows(connection: Connection, table: Table, rows: Sequence[Row], on_conflict: str = "DO NOTHING") -> None:
    """Insert in as few statements as the engine allows. A column that a row leaves out is null."""
    if not rows:
        return
    columns, insert = _insert_into(table)
    if connection.dialect.name == "postgresql":
        statement = insert_from_json(table, on_conflict)
        driver(connection).execute(statement, [to_json(rows)])
        return
    for start in range(0, len(rows), ONE_STATEMENT):
        chunk = rows[start : start + ONE_STATEMENT]
        marks = ",".join([f"({','.join('?' * len(columns))})"] * len(chunk))
        values = [value for row in chunk for value in map(row.get, columns)]
        statement = f"{insert} VALUES {marks} ON CONFLICT {on_conflict}"
        driver(connection).execute(statement, values)
