"""Importing logs of impressions and of events, and taking them back."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import polars as pl
from sqlalchemy import Connection, select, update

from butfor.catalogue.changes import stated_items, upsert
from butfor.catalogue.loading import load_catalogue
from butfor.database.changesets import UNDOING, UNDONE, begin_changeset, publish_changeset
from butfor.database.database import Database
from butfor.database.schema import changesets, item_changes
from butfor.errors import NotFoundError
from butfor.files.reader import LINE, ROW
from butfor.ids import UNKNOWN
from butfor.imports.links import guests_of_the_erased, write_links
from butfor.imports.lock import import_lock
from butfor.imports.records import write_in_chunks
from butfor.imports.staging import Staged
from butfor.log.importing import drop_rows_held, drop_rows_of, items_only_in, write_imported
from butfor.log.links import delete_imported_links
from butfor.people.tombstones import Tombstones
from butfor.times import now

LOGS = "impressions", "events", "links"  # the kinds of import that can be taken back


@dataclass(frozen=True)
class Import:
    """An imported log that can be taken back."""

    id: int
    kind: str
    file: str
    rows: int
    imported_at: int


def list_imports(connection: Connection) -> list[Import]:
    """Oldest first."""
    table = changesets
    query = select(*table.c["id", "kind", "file", "row_count", "created_at"]).order_by(table.c.id)
    query = query.where(table.c.kind.in_(LOGS), table.c.revision.is_not(None))
    return [Import(*row) for row in connection.execute(query)]


def import_impressions(database: Database, staged: Staged, source: str) -> int:
    """Store a checked file of impressions. Returns how many rows were new. `source` is for rows that name none."""
    digest = staged.reader.digest.hexdigest()
    with import_lock(database):
        with database.read() as connection:
            if connection.scalar(select(changesets.c.id).filter_by(digest=digest)):
                return 0
        changeset = _LogImport(database, staged, "impressions", digest=digest)
        for chunk in staged.chunks():
            closed = chunk.drop_nulls("reward")
            changeset.write(closed.with_columns(pl.col("source").fill_null(source)))
        if "arm" in staged.reader.columns:
            changeset.rows -= drop_rows_held(database, changeset.id)
        return changeset.publish()


def import_events(database: Database, staged: Staged, type_: str) -> int:
    """Store a checked file of events, and the links that they make. Returns how many events were new. `type_` is for
    rows that name none."""
    digest = staged.reader.digest.copy()
    if any(frame["type"].has_nulls() for frame in staged.frames(["type"])):
        digest.update(type_.encode())
    arrival = now()
    with import_lock(database):
        changeset, itemised = _LogImport(database, staged, "events"), _orders_with_items_and_more(staged)
        changeset.erased_guests = guests_of_the_erased(database, staged, changeset.tombstones)
        for chunk in staged.chunks():
            # An id that the same file would give again, so that importing it twice adds nothing.
            own_id = pl.format(f"{digest.hexdigest()[:24]}-{{}}", ROW)
            rows = chunk.drop(LINE).with_columns(
                pl.col("event_id").fill_null(own_id),
                pl.col("type").fill_null(type_),
                pl.coalesce("user_id", "anonymous_id"),
                pl.when(pl.col("anonymous_id").ne_missing(pl.col("user_id"))).then("anonymous_id"),
                received_at=pl.lit(arrival, pl.Int64),
                beside_items=pl.when(pl.col("item_id").is_null(), pl.col("order_id").is_in(itemised.implode())).then(
                    True
                ),
            )
            changeset.write(rows, undated=arrival)
        changeset.links = write_links(database, staged, changeset.id)
        return changeset.publish()


def _orders_with_items_and_more(staged: Staged) -> pl.Series:
    """Those that have rows with an item, and one without, such as for postage."""

    def orders(where: pl.Expr) -> pl.Series:
        frames = staged.frames(["order_id", "item_id"])
        return pl.concat(frame.filter(where)["order_id"].drop_nulls().unique() for frame in frames)

    itemless = orders(pl.col("item_id").is_null())
    return orders(pl.col("item_id").is_not_null() & pl.col("order_id").is_in(itemless.implode()))


class _LogImport:
    """One file's changeset, while it is being written."""

    def __init__(self, database: Database, staged: Staged, kind: str, **details: str) -> None:
        self.database, self.staged, self.kind = database, staged, kind
        self.rows = self.links = 0
        self.erased_guests: Mapping[str, int] = {}
        with database.write() as connection:
            self.id = begin_changeset(connection, kind, file=str(staged.reader.path), **details)
            self.tombstones = Tombstones().updated(connection)

    def write(self, rows: pl.DataFrame, undated: int | None = None) -> None:
        """All but the rows that an erasure covers. `undated` is the time for those that have none."""
        rows = rows.drop(ROW, strict=False)
        if self.tombstones.times and (
            erased := {**self.erased_guests, **self.tombstones.among(rows["user_id"].unique())}
        ):
            until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
            rows = rows.filter(until.is_null() | (pl.col("timestamp") > until))
        if undated is not None:
            rows = rows.with_columns(pl.col("timestamp").fill_null(undated))
        with self.database.write_chunk() as connection:
            self.rows += write_imported(connection, self.kind, self.id, rows)

    def publish(self) -> int:
        """Add the file's new items to the catalogue, and make it all visible. Returns how many rows it has."""
        if not (self.rows or self.links):
            return 0
        with self.database.read() as connection:
            catalogue = load_catalogue(connection)
            snapshots = select(changesets.c.id).where(changesets.c.snapshot)
            patch = {"available": False} if connection.scalar(snapshots) else {}
            since = Tombstones(revision=self.tombstones.revision).updated(connection)
        named = self.staged.distinct("item_id").to_list()
        indices = catalogue.ids.find(named)
        new = [
            id_ for id_, index in zip(named, indices, strict=True) if index == UNKNOWN or not catalogue.listed[index]
        ]
        write_in_chunks(self.database, item_changes, self.id, [(item_id, patch) for item_id in new])

        of_users = self.staged.reader.columns.keys() & {"user_id", "anonymous_id"}
        erased = since.among(chain.from_iterable(map(self.staged.distinct, of_users))) if since.times else {}
        with self.database.write() as connection:
            if erased:  # while the import ran
                self.rows -= drop_rows_of(connection, self.kind, self.id, erased)
            publish_changeset(connection, self.id, self.rows)
        return self.rows


def undo(database: Database, import_id: int) -> Import:
    """Take an import back. Its rows go, and so do the items that only it had brought into the catalogue."""
    with import_lock(database):
        with database.read() as connection:
            found = next((each for each in list_imports(connection) if each.id == import_id), None)
            if found is None:
                raise NotFoundError(f"there is no import {import_id}: see `butfor imports list`")
            orphans = sorted(items_only_in(connection, import_id) - stated_items(connection))
        delete_imported_links(database, import_id)  # first, as they are never hidden
        with database.write() as connection:
            change = update(changesets).filter_by(id=import_id)
            connection.execute(change.values(kind=UNDOING, digest=None))
            upsert(connection, UNDONE, item_changes, [(item_id, None) for item_id in orphans])
    return found
