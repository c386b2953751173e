"""Importing items and users, as patches. Only those that change something are kept."""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import Table

from butfor.attributes import from_cell
from butfor.catalogue import Catalogue
from butfor.errors import ButforError
from butfor.files.reader import ATTRIBUTE
from butfor.ids import UNKNOWN
from butfor.storage import batches
from butfor.storage.changes import Change, Record, applied, records_of, stated_items, write_changes
from butfor.storage.database import Database
from butfor.storage.erasure import Tombstones
from butfor.storage.rows import among
from butfor.storage.schema import item_changes, user_changes
from butfor.transfer.staging import Staged


def import_items(database: Database, staged: Staged, *, snapshot: bool) -> int:
    if snapshot and (staged.reader.rejected or not staged.rows):
        why = "has bad rows, whose items" if staged.reader.rejected else "is empty, so every item"
        raise ButforError(f"the snapshot {why} would become unavailable: nothing was imported")
    with batches.exclusively(database):
        with database.write() as connection:
            file = str(staged.reader.path)
            batch_id = batches.begin(connection, "items", file=file, snapshot=snapshot)
        written = 0
        for chunk in staged.chunks():
            ids = chunk["item_id"].unique().to_list()
            with database.read() as connection:
                # An item that only a log has named is news here, so that no undo removes it.
                stated = stated_items(connection, among(connection, item_changes.c.item_id, ids))
                known = records_of(connection, item_changes, list(stated), batch_id)
            stocked = chunk.with_columns(pl.col("available").fill_null(True)) if snapshot else chunk
            changes = _news(changes_in(stocked, "item_id"), known)
            written += write_in_chunks(database, item_changes, batch_id, changes, written)
        if snapshot:
            write_in_chunks(database, item_changes, batch_id, _sold_out(database, staged), written)
        with database.write() as connection:
            batches.publish(connection, batch_id, staged.rows)
    return staged.rows


def _sold_out(database: Database, snapshot: Staged) -> list[Change]:
    with database.read() as connection:
        catalogue = Catalogue().updated(connection)
    absent = catalogue.available.copy()
    for frame in snapshot.frames(["item_id"]):
        slots = catalogue.ids.find(frame["item_id"])
        absent[slots[slots != UNKNOWN]] = False
    return [(catalogue.ids[slot], {"available": False}) for slot in absent.nonzero()[0].tolist()]


def import_users(database: Database, staged: Staged) -> int:
    """An erased user is passed over: a file cannot show that it is newer than the erasure."""
    with batches.exclusively(database):
        with database.write() as connection:
            batch_id = batches.begin(connection, "users", file=str(staged.reader.path))
        imported, written, tombstones = 0, 0, Tombstones()
        for chunk in staged.chunks():
            with database.read() as connection:
                tombstones = tombstones.updated(connection)
                users = records_of(connection, user_changes, chunk["user_id"].unique().to_list(), batch_id)
            chunk = chunk.filter(~pl.col("user_id").is_in(list(tombstones.among(chunk["user_id"]))))
            changes = _news(changes_in(chunk, "user_id"), users)
            written += write_in_chunks(database, user_changes, batch_id, changes, written)
            imported += chunk.height
        with database.write() as connection:
            batches.publish(connection, batch_id, imported)
    return imported


def changes_in(rows: pl.DataFrame, key: str) -> list[Change]:
    """An empty cell removes an attribute; an empty `available` or `value` leaves it as it is."""
    changes: list[Change] = []
    for row in rows.iter_rows(named=True):
        cells = {name: cell for name, cell in row.items() if cell is not None}
        patch: Record = {name: cells[name] for name in ("available", "value") if name in cells}
        patch["attributes"] = {
            name.removeprefix(ATTRIBUTE): from_cell(cell) for name, cell in cells.items() if name.startswith(ATTRIBUTE)
        }
        changes.append((row[key], patch))
    return changes


def _news(changes: Sequence[Change], records: dict[str, Record]) -> list[Change]:
    """Those that change `records`, which they are applied to. A nightly snapshot is mostly old."""
    news = []
    for id_, patch in changes:
        record = applied(records.get(id_), patch or {})
        if record != records.get(id_):
            records[id_] = record
            news.append((id_, patch))
    return news


def write_in_chunks(database: Database, table: Table, batch_id: int, changes: Sequence[Change], start: int = 0) -> int:
    for offset in range(0, len(changes), batches.WRITE_ROWS):
        with database.write_chunk() as connection:
            chunk = changes[offset : offset + batches.WRITE_ROWS]
            write_changes(connection, table, batch_id, chunk, start + offset)
    return len(changes)
