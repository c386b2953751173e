"""Importing logs of impressions and of events, and taking them back."""

from dataclasses import dataclass

import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, case, delete, func, select, update

from butfor.catalogue import Catalogue
from butfor.errors import NotFoundError
from butfor.files.reader import LINE, ROW
from butfor.ids import UNKNOWN
from butfor.storage import batches
from butfor.storage.changes import Change, stated_items, upsert
from butfor.storage.database import Database
from butfor.storage.erasure import Tombstones
from butfor.storage.frames import read_frame, write_frame
from butfor.storage.schema import batches as batch_table
from butfor.storage.schema import events, imported_impressions, item_changes, recommendations
from butfor.times import now
from butfor.transfer.records import write_in_chunks
from butfor.transfer.staging import Staged

LOGS = {"impressions": imported_impressions, "events": events}


@dataclass(frozen=True)
class Import:
    id: int
    kind: str
    file: str
    rows: int
    imported_at: int


def list_imports(connection: Connection) -> list[Import]:
    table = batch_table
    query = select(*table.c["id", "kind", "file", "row_count", "created_at"]).order_by(table.c.id)
    query = query.where(table.c.kind.in_(LOGS), table.c.revision.is_not(None))
    return [Import(*row) for row in connection.execute(query)]


def import_impressions(database: Database, staged: Staged, source: str) -> int:
    """Returns how many rows were new. `source` is for rows that name none."""
    digest = staged.reader.digest.hexdigest()
    with batches.exclusively(database):
        with database.read() as connection:
            if connection.scalar(select(batch_table.c.id).filter_by(digest=digest)):
                return 0
        batch = _LogBatch(database, staged, imported_impressions, digest=digest)
        for chunk in staged.chunks():
            closed = chunk.drop_nulls("reward")
            batch.write(closed.with_columns(pl.col("source").fill_null(source)))
        if "arm" in staged.reader.columns:
            batch.rows -= _drop_rows_held(database, batch.id)
        return batch.publish()


def import_events(database: Database, staged: Staged, type_: str) -> int:
    """Returns how many events were new. `type_` is for rows that name none."""
    digest = staged.reader.digest.copy()
    if any(frame["type"].has_nulls() for frame in staged.frames(["type"])):
        digest.update(type_.encode())
    arrival = now()
    with batches.exclusively(database):
        batch = _LogBatch(database, staged, events)
        for chunk in staged.chunks():
            # An id that the same file would give again, so that importing it twice adds nothing.
            own_id = pl.format(f"{digest.hexdigest()[:24]}-{{}}", ROW)
            rows = chunk.drop(LINE).with_columns(
                pl.col("event_id").fill_null(own_id),
                pl.col("type").fill_null(type_),
                received_at=pl.lit(arrival, pl.Int64),
            )
            batch.write(rows, undated=arrival)
        return batch.publish()


class _LogBatch:
    def __init__(self, database: Database, staged: Staged, table: Table, **details: str) -> None:
        self.database, self.staged, self.table, self.rows = database, staged, table, 0
        kind = next(kind for kind in LOGS if LOGS[kind] is table)
        with database.write() as connection:
            self.id = batches.begin(connection, kind, file=str(staged.reader.path), **details)
            self.tombstones = Tombstones().updated(connection)

    def write(self, rows: pl.DataFrame, undated: int | None = None) -> None:
        rows = rows.drop(ROW, strict=False)
        if self.tombstones.times and (erased := self.tombstones.among(rows["user_id"].unique())):
            until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
            rows = rows.filter(until.is_null() | (pl.col("timestamp") > until))
        if undated is not None:
            rows = rows.with_columns(pl.col("timestamp").fill_null(undated))
        rows = rows.select(c for c in rows if c.null_count() < rows.height or c.name == "user_id")
        rows = rows.with_columns(batch_id=pl.lit(self.id))
        with self.database.write_chunk() as connection:
            self.rows += write_frame(connection, self.table, rows, skip_known=self.table is events)

    def publish(self) -> int:
        if not self.rows:
            return 0
        with self.database.read() as connection:
            catalogue = Catalogue().updated(connection)
            snapshots = select(batch_table.c.id).where(batch_table.c.snapshot)
            patch = {"available": False} if connection.scalar(snapshots) else {}
            since = Tombstones(revision=self.tombstones.revision).updated(connection)
        named = self.staged.distinct("item_id").to_list()
        slots = catalogue.ids.find(named)
        new = [i for i, n in zip(named, slots, strict=True) if n == UNKNOWN or not catalogue.listed[n]]
        write_in_chunks(self.database, item_changes, self.id, [(item_id, patch) for item_id in new])
        erased = since.among(self.staged.distinct("user_id")) if since.times else {}
        with self.database.write() as connection:
            if erased:  # while the import ran
                theirs = self.table.c.user_id.in_(erased) & (self.table.c.batch_id == self.id)
                self.rows -= connection.execute(delete(self.table).where(theirs)).rowcount
            batches.publish(connection, self.id, self.rows)
        return self.rows


def _drop_rows_held(database: Database, batch_id: int) -> int:
    """Of an export's rows, drop those that were served here or have been imported before.

    Rows without a recommendation have no key, so they are counted: the nth copy of a row in the
    file is held already if the database has n copies of it.
    """
    table = imported_impressions
    ours = table.c.batch_id == batch_id
    # A served impression's reward may differ between two exports, through a late event.
    reward = case((table.c.recommendation_id.is_(None), table.c.reward))
    same = [*table.c["user_id", "item_id", "timestamp", "position", "recommendation_id"], reward]
    same += [*table.c["source", "propensity", "placement"]]
    copies = select(
        *table.c["batch_id", "line", "recommendation_id"],
        func.row_number().over(partition_by=[*same, table.c.batch_id], order_by=table.c.line).label("nth"),
        func.count().filter(~ours).over(partition_by=same).label("held"),
    ).subquery()
    served = select(1).where(recommendations.c.recommendation_id == copies.c.recommendation_id)
    held = (copies.c.nth <= copies.c.held) | served.exists()
    query = select(copies.c.line).where(copies.c.batch_id == batch_id, held)
    with database.read() as connection:
        lines = read_frame(connection, query)
    for chunk in lines.iter_slices(batches.WRITE_ROWS):
        with database.write_chunk() as connection:
            connection.execute(delete(table).where(ours, table.c.line.in_(chunk["line"].to_list())))
    return lines.height


def undo(database: Database, import_id: int) -> Import:
    """Its rows go, and so do the items that only it had brought into the catalogue."""
    with batches.exclusively(database):
        with database.read() as connection:
            found = next((each for each in list_imports(connection) if each.id == import_id), None)
            if found is None:
                raise NotFoundError(f"there is no import {import_id}: see `butfor imports list`")
            orphans = _items_only_in(connection, import_id)
        with database.write() as connection:
            change = update(batch_table).filter_by(id=import_id)
            connection.execute(change.values(kind=batches.UNDOING, digest=None))
            upsert(connection, batches.UNDONE, item_changes, orphans)
    return found


def _items_only_in(connection: Connection, batch_id: int) -> list[Change]:
    def items(table: Table, *where: ColumnElement[bool]) -> set[str]:
        return set(connection.scalars(select(table.c.item_id).where(*where).distinct()))

    only = set().union(*(items(log, log.c.batch_id == batch_id) for log in LOGS.values()))
    for log in LOGS.values():
        only -= items(log, log.c.batch_id != batch_id)
    return [(item_id, None) for item_id in sorted(only - stated_items(connection) - {None})]
