"""What is known of items and users, kept as merge patches in the order of their revisions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Select, Table, select

from butfor.storage import batches
from butfor.storage.rows import among, insert_rows, to_json
from butfor.storage.schema import batches as batch_table
from butfor.storage.schema import item_changes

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


def read_changes(connection: Connection, *where: ColumnElement[bool]) -> Iterator[list[Change]]:
    """The catalogue's history, in chunks."""
    query = _patches(item_changes).where(*where).order_by(batch_table.c.revision, item_changes.c.line)
    with connection.execute(query, execution_options={"yield_per": CHUNK}) as result:
        for chunk in result.partitions(CHUNK):
            yield [(id_, orjson.loads(patch)) for id_, patch in chunk]


def all_records(connection: Connection, table: Table) -> Iterator[tuple[str, Record]]:
    """In order of id, and never all in memory."""
    with connection.execute(_by_id(table), execution_options={"yield_per": CHUNK}) as result:
        yield from _fold(result)


def records_of(
    connection: Connection, table: Table, ids: Sequence[str], pending: int | None = None
) -> dict[str, Record]:
    """Of those ids that have one. `pending` is a batch that counts although it is not published yet."""
    theirs = among(connection, table.c[id_column(table)], ids)
    return dict(_fold(connection.execute(_by_id(table, pending).where(theirs))))


def stated_items(connection: Connection, *where: ColumnElement[bool]) -> set[str]:
    """Those that an items file or an upsert has named, and not only a log."""
    stating = select(batch_table.c.id).filter_by(kind="items")
    return set(connection.scalars(select(item_changes.c.item_id).where(item_changes.c.batch_id.in_(stating), *where)))


def _patches(table: Table, pending: int | None = None) -> Select[str, str]:
    return (
        select(table.c[id_column(table)], table.c.patch)
        .join(batch_table, batch_table.c.id == table.c.batch_id)
        .where(batch_table.c.revision.is_not(None) | (batch_table.c.id == pending))
    )


def _by_id(table: Table, pending: int | None = None) -> Select[str, str]:
    order = table.c[id_column(table)], batch_table.c.revision.nulls_last(), table.c.line
    return _patches(table, pending).order_by(*order)


def _fold(rows: Iterable[Sequence[str]]) -> Iterator[tuple[str, Record]]:
    for id_, history in groupby(rows, itemgetter(0)):
        record = None
        for _, text in history:
            record = None if (patch := orjson.loads(text)) is None else applied(record, patch)
        if record:
            yield id_, record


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
