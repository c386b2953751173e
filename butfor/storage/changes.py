"""What is known of items and users, kept as merge patches in the order of their revisions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Table, select

from butfor.storage import batches
from butfor.storage.rows import insert_rows, to_json
from butfor.storage.schema import batches as batch_table
from butfor.storage.schema import item_changes, user_changes

CHUNK = 20_000

Record = dict[str, Any]  # any of `available`, `value` and `attributes`
Change = tuple[str, Record | None]  # an id and its patch; None removes it


def id_column(table: Table) -> str:
    return "item_id" if table is item_changes else "user_id"


def merged(record: Record, patch: Record) -> Record:
    """One patch that does what these two do in turn. Nulls stay, as they still have work to do."""
    attributes = record.get("attributes", {}) | patch.get("attributes", {})
    return record | patch | {"attributes": attributes}


def applied(record: Record | None, patch: Record) -> Record:
    record = merged(record or {"available": True, "value": None}, patch)
    record["attributes"] = {k: v for k, v in record["attributes"].items() if v is not None}
    return record


def read_changes(connection: Connection, table: Table, *where: ColumnElement[bool]) -> Iterator[list[Change]]:
    query = (
        select(table.c[id_column(table)], table.c.patch)
        .join(batch_table, batch_table.c.id == table.c.batch_id)
        .where(batch_table.c.revision.is_not(None), *where)
        .order_by(batch_table.c.revision, table.c.line)
    )
    # A server-side cursor needs a transaction, which the request path's reads of users go without.
    options = {"yield_per": CHUNK} if table is item_changes else {}
    with connection.execute(query, execution_options=options) as result:
        for chunk in result.partitions(CHUNK):
            yield [(id_, orjson.loads(patch)) for id_, patch in chunk]


def _fold(chunks: Iterable[list[Change]]) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for chunk in chunks:
        for id_, patch in chunk:
            if patch is None:
                records.pop(id_, None)
            else:
                records[id_] = applied(records.get(id_), patch)
    return records


def read_items(connection: Connection, *where: ColumnElement[bool]) -> dict[str, Record]:
    return _fold(read_changes(connection, item_changes, *where))


def stated_items(connection: Connection) -> set[str]:
    """Those that an items file or an upsert has named, and not only a log."""
    stating = select(batch_table.c.id).filter_by(kind="items")
    query = select(item_changes.c.item_id).where(item_changes.c.batch_id.in_(stating))
    return set(connection.scalars(query.distinct()))


def read_users(connection: Connection, *where: ColumnElement[bool]) -> dict[str, Record]:
    return _fold(read_changes(connection, user_changes, *where))


def write_changes(
    connection: Connection, table: Table, batch_id: int, changes: Sequence[Change], start: int = 0
) -> None:
    key = id_column(table)
    rows = [
        {"batch_id": batch_id, "line": line, key: id_, "patch": to_json(patch)}
        for line, (id_, patch) in enumerate(changes, start)
    ]
    insert_rows(connection, table, rows)


def upsert(connection: Connection, kind: str, table: Table, changes: Sequence[Change]) -> int:
    """Apply a few changes, in order, in the caller's transaction. Returns their revision."""
    batch_id = batches.begin(connection, kind)
    write_changes(connection, table, batch_id, changes)
    return batches.publish(connection, batch_id, len(changes))
