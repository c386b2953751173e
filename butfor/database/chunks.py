"""Long writes as many short transactions, so that serving goes on beside them."""

from sqlalchemy import ColumnElement, Table, delete, select, tuple_

from butfor.database.database import Database

WRITE_ROWS = 10_000
_WRITE_ROWS_ALONE = 100_000


def rows_to_write(database: Database, done: int) -> int:
    """In the next transaction of an import. Each of SQLite's commits writes again most pages of an index whose keys
    come in no order, so small ones take quadratic time. They grow for as long as nobody else has written."""
    return min(max(done, WRITE_ROWS), _WRITE_ROWS_ALONE) if database.writes_alone else WRITE_ROWS


def delete_in_chunks(database: Database, table: Table, where: ColumnElement[bool]) -> int:
    """Returns how many rows went. Each chunk is found by a read, which may be slow, and deleted by key."""
    key, deleted = tuple_(*table.primary_key), 0
    query = select(*table.primary_key).where(where).order_by(*table.primary_key).limit(WRITE_ROWS)
    onward = query
    while True:
        with database.read() as connection:
            keys = [tuple(row) for row in connection.execute(onward)]
        if not keys:
            return deleted
        if len(table.primary_key) == 1:
            chunk: ColumnElement[bool] = table.c[0].in_([value for (value,) in keys])
        else:
            chunk = (key >= keys[0]) & (key <= keys[-1]) & where
        with database.write_chunk() as connection:
            deleted += connection.execute(delete(table).where(chunk)).rowcount
        onward = query.where(key > keys[-1])
