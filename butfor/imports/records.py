"""Importing items and users, as patches. Only those that change something are kept."""

from collections.abc import Sequence

import polars as pl
from sqlalchemy import Table

from butfor.catalogue.attributes import from_cell
from butfor.catalogue.changes import records_of, stated_items, write_changes
from butfor.catalogue.loading import load_catalogue
from butfor.catalogue.patches import Change, Record, applied
from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.rows import among
from butfor.database.schema import item_changes, user_changes
from butfor.errors import ButforError
from butfor.files.reader import ATTRIBUTE
from butfor.ids import UNKNOWN
from butfor.imports.lock import import_lock
from butfor.imports.staging import Staged
from butfor.people.tombstones import Tombstones


def import_items(database: Database, staged: Staged, *, snapshot: bool) -> int:
    """Store a checked file of items. With `snapshot`, those that it lacks become unavailable. Returns its rows."""
    if snapshot and (staged.reader.rejected or not staged.rows):
        why = "has bad rows, whose items" if staged.reader.rejected else "is empty, so every item"
        raise ButforError(f"the snapshot {why} would become unavailable: nothing was imported")
    with import_lock(database):
        with database.write() as connection:
            file = str(staged.reader.path)
            changeset_id = begin_changeset(connection, "items", file=file, snapshot=snapshot)
        written = 0
        for chunk in staged.chunks():
            ids = chunk["item_id"].unique().to_list()
            with database.read() as connection:
                # An item that only a log has named is news here, so that no undo removes it.
                stated = stated_items(connection, among(connection, item_changes.c.item_id, ids))
                known = records_of(connection, item_changes, list(stated), changeset_id)
            stocked = chunk.with_columns(pl.col("available").fill_null(True)) if snapshot else chunk
            changes = _news(changes_in(stocked, "item_id"), known)
            written += write_in_chunks(database, item_changes, changeset_id, changes, written)
        if snapshot:
            write_in_chunks(database, item_changes, changeset_id, _sold_out(database, staged), written)
        with database.write() as connection:
            publish_changeset(connection, changeset_id, staged.rows)
    return staged.rows


def _sold_out(database: Database, snapshot: Staged) -> list[Change]:
    with database.read() as connection:
        catalogue = load_catalogue(connection)
    absent = catalogue.available.copy()
    for frame in snapshot.frames(["item_id"]):
        indices = catalogue.ids.find(frame["item_id"])
        absent[indices[indices != UNKNOWN]] = False
    return [(catalogue.ids[index], {"available": False}) for index in absent.nonzero()[0].tolist()]


def import_users(database: Database, staged: Staged) -> int:
    """Store a checked file of users. An erased user is passed over: a file cannot show that it is newer than the
    erasure."""
    with import_lock(database):
        with database.write() as connection:
            changeset_id = begin_changeset(connection, "users", file=str(staged.reader.path))
        imported, written, tombstones = 0, 0, Tombstones()
        for chunk in staged.chunks():
            with database.read() as connection:
                tombstones = tombstones.updated(connection)
                users = records_of(connection, user_changes, chunk["user_id"].unique().to_list(), changeset_id)
            chunk = chunk.filter(~pl.col("user_id").is_in(list(tombstones.among(chunk["user_id"]))))
            changes = _news(changes_in(chunk, "user_id"), users)
            written += write_in_chunks(database, user_changes, changeset_id, changes, written)
            imported += chunk.height
        with database.write() as connection:
            publish_changeset(connection, changeset_id, imported)
    return imported


def changes_in(rows: pl.DataFrame, key: str) -> list[Change]:
    """A patch for each row of a file. An empty cell removes an attribute; an empty `available` or `value` leaves it as
    it is."""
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


def write_in_chunks(
    database: Database, table: Table, changeset_id: int, changes: Sequence[Change], start: int = 0
) -> int:
    """As `write_changes`, in short transactions of its own. Returns how many it wrote."""
    for offset in range(0, len(changes), WRITE_ROWS):
        with database.write_chunk() as connection:
            chunk = changes[offset : offset + WRITE_ROWS]
            write_changes(connection, table, changeset_id, chunk, start + offset)
    return len(changes)
