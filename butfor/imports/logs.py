"""Importing logs of impressions and of events."""

from collections.abc import Mapping
from itertools import chain, compress

import polars as pl
from sqlalchemy import select

from butfor.catalogue.loading import load_catalogue
from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.database import Database
from butfor.database.schema import changesets, item_changes
from butfor.files.reader import LINE, ROW
from butfor.imports.links import guests_of_the_erased, write_links
from butfor.imports.lock import import_lock
from butfor.imports.orders import SO_FAR
from butfor.imports.records import write_in_chunks
from butfor.imports.refunds import as_steps
from butfor.imports.staging import Staged
from butfor.log.importing import DIGEST_LENGTH, drop_rows_held, drop_rows_of, write_imported
from butfor.log.reader import LogReader
from butfor.people.tombstones import Tombstones
from butfor.times import now


def import_impressions(database: Database, staged: Staged, source: str) -> int:
    """Store a checked file of impressions. Returns how many rows were new. `source` is for rows that name none."""
    digest = staged.reader.digest.hexdigest()
    with import_lock(database):
        with database.read() as connection:
            if connection.scalar(select(changesets.c.id).filter_by(digest=digest)):
                return 0
        changeset = _LogImport(database, staged, "impressions", digest=digest)
        for chunk in staged.chunks(database):
            closed = chunk.drop_nulls("reward")
            changeset.write(closed.with_columns(pl.col("source").fill_null(source)))
        if "arm" in staged.reader.sources:
            changeset.rows -= drop_rows_held(database, changeset.id)
        return changeset.publish()


def import_events(database: Database, rows: Staged, events: Staged, type_: str | None) -> int:
    """Store a checked file's `events`, and the links that its `rows` make. Returns how many events were new. `type_`
    is the one that was given for rows that name none."""
    digest = rows.reader.digest.copy()
    if any(frame["type"].has_nulls() for frame in rows.frames(["type"])):
        digest.update((type_ or "click").encode())
    # An id that the same file would give again, so that importing it twice adds nothing.
    own_id = pl.format(f"{digest.hexdigest()[:DIGEST_LENGTH]}-{{}}", ROW)
    has_links, arrival = {"user_id", "anonymous_id"} <= rows.reader.sources.keys(), now()
    with import_lock(database):
        changeset = _LogImport(database, events, "events", digest=digest.hexdigest())
        if has_links:
            changeset.erased_guests = guests_of_the_erased(database, rows, changeset.tombstones)
        is_itemised = pl.col("order_id").is_in(_orders_with_items_and_more(events).implode())
        for chunk in events.chunks(database):
            chunk = chunk.drop(LINE).with_columns(
                pl.col("event_id").fill_null(own_id),
                received_at=pl.lit(arrival, pl.Int64),
                beside_items=pl.when(pl.col("item_id").is_null(), ~pl.col(SO_FAR), is_itemised).then(True),
            )
            if chunk[SO_FAR].any():
                with database.read() as connection:
                    steps = as_steps(LogReader(connection, now()), chunk.filter(SO_FAR))
                chunk = pl.concat([chunk.filter(~pl.col(SO_FAR)), steps])
            changeset.write(chunk.drop(SO_FAR), undated=arrival)
        if has_links:
            changeset.links = write_links(database, rows, changeset.id)
        return changeset.publish()


def _orders_with_items_and_more(staged: Staged) -> pl.Series:
    """Those that have rows with an item, and one without, such as for postage."""

    def orders(where: pl.Expr) -> pl.Series:
        frames = staged.frames(["order_id", "item_id", SO_FAR])
        return pl.concat(frame.filter(where)["order_id"].drop_nulls().unique() for frame in frames)

    itemless = orders(pl.col("item_id").is_null() & ~pl.col(SO_FAR))
    return orders(pl.col("item_id").is_not_null() & pl.col("order_id").is_in(itemless.implode()))


class _LogImport:
    """One file's changeset, while it is being written."""

    def __init__(self, database: Database, staged: Staged, kind: str, **details: str) -> None:
        self.database, self.staged, self.kind = database, staged, kind
        self.rows = self.links = 0
        self.erased_guests: Mapping[str, int] = {}
        with database.write() as connection:
            self.id = begin_changeset(connection, kind, file=staged.reader.name, **details)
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
        new = compress(named, ~catalogue.knows(named))
        write_in_chunks(self.database, item_changes, self.id, [(item_id, patch) for item_id in new])

        of_users = self.staged.reader.sources.keys() & {"anonymous_id"} | {"user_id"}
        erased = since.among(chain.from_iterable(map(self.staged.distinct, of_users))) if since.times else {}
        with self.database.write() as connection:
            if erased:  # while the import ran
                self.rows -= drop_rows_of(connection, self.kind, self.id, erased)
            publish_changeset(connection, self.id, self.rows)
        return self.rows
