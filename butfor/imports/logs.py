"""Storing a checked file of impressions or of events in the log."""

from collections.abc import Iterable, Mapping
from itertools import chain, compress

import polars as pl
from sqlalchemy import select

from butfor.catalogue.loading import load_catalogue
from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.database import Database
from butfor.database.schema import changesets, item_changes
from butfor.files.reader import LINE, ROW
from butfor.imports.links import find_erased_anonymous_ids, write_links
from butfor.imports.lock import import_lock
from butfor.imports.orders import CUMULATIVE
from butfor.imports.records import write_in_chunks
from butfor.imports.refunds import split_cumulative_refunds
from butfor.imports.staging import StagedRows
from butfor.log.importing import DIGEST_LENGTH, drop_impressions_already_held, drop_rows_of, write_imported
from butfor.log.reader import LogReader
from butfor.people.tombstones import Tombstones
from butfor.times import now


def store_impressions(database: Database, rows: StagedRows, default_source: str) -> int:
    """Store a checked file of impressions as one import, and return how many rows were new.

    `default_source`, "control" or "uniform", says how the item was chosen in rows that do not say. A file that has been
    imported before adds nothing. Rows with no reward yet are left out, as are those of erased users and, if the file is
    butfor's own export, those that the log has already.
    """
    digest = rows.reader.digest.hexdigest()
    with import_lock(database):
        with database.read() as connection:
            if connection.scalar(select(changesets.c.id).filter_by(digest=digest)):
                return 0
        changeset = _LogImport(database, rows, kind="impressions", digest=digest)
        for chunk in rows.transaction_chunks(database):
            with_rewards = chunk.drop_nulls("reward")
            changeset.write(with_rewards.with_columns(pl.col("source").fill_null(default_source)))
        is_own_export = "arm" in rows.reader.sources
        if is_own_export:
            changeset.row_count -= drop_impressions_already_held(database, changeset.id)
        return changeset.publish()


def store_events(database: Database, rows: StagedRows, events: StagedRows, *, default_type: str | None) -> int:
    """Store a file's events and its links between ids as one import, and return how many events were new.

    `rows` are the file's checked rows, and `events` are the events that were worked out from them. A row that has both
    a user id and an anonymous id links the two.

    An event with no id gets one that the same file would give again, so importing the file twice adds nothing. That id
    also depends on `default_type`, the type that was given for rows that name none.
    """
    digest = digest_of_events(rows, default_type)
    made_up_id = pl.format("{}{}", pl.lit(prefix_of_made_up_ids(digest)), ROW)
    has_links = {"user_id", "anonymous_id"} <= rows.reader.sources.keys()
    arrival = now()
    with import_lock(database):
        changeset = _LogImport(database, events, kind="events", digest=digest)
        if has_links:
            changeset.erased_anonymous_ids = find_erased_anonymous_ids(database, rows, changeset.tombstones)
        is_itemised = pl.col("order_id").is_in(_orders_with_and_without_items(events).implode())
        is_beside_items = pl.col("item_id").is_null() & ~pl.col(CUMULATIVE) & is_itemised
        for chunk in events.transaction_chunks(database):
            chunk = chunk.drop(LINE).with_columns(
                pl.col("event_id").fill_null(made_up_id),
                received_at=pl.lit(arrival, pl.Int64),
                beside_items=pl.when(is_beside_items).then(True),
            )
            changeset.write(_without_cumulative_refunds(database, chunk), default_time=arrival)
        if has_links:
            changeset.link_count = write_links(database, rows, changeset.id)
        return changeset.publish()


def prefix_of_made_up_ids(digest: str) -> str:
    """Return what stands before the row's number in each event id that is made up for a file with this digest."""
    return f"{digest[:DIGEST_LENGTH]}-"


def digest_of_events(rows: StagedRows, default_type: str | None) -> str:
    """Return the digest of a file of events, in hexadecimal. It includes the default type only if some row needs it."""
    digest = rows.reader.digest.copy()
    if any(frame["type"].has_nulls() for frame in rows.frames(["type"])):
        digest.update((default_type or "click").encode())
    return digest.hexdigest()


def _orders_with_and_without_items(events: StagedRows) -> pl.Series:
    """Return the ids of the orders that have events with an item, and also one without, such as for postage."""

    def order_ids(condition: pl.Expr) -> pl.Series:
        frames = events.frames(["order_id", "item_id", CUMULATIVE])
        return pl.concat(frame.filter(condition)["order_id"].drop_nulls().unique() for frame in frames)

    with_itemless_event = order_ids(pl.col("item_id").is_null() & ~pl.col(CUMULATIVE))
    return order_ids(pl.col("item_id").is_not_null() & pl.col("order_id").is_in(with_itemless_event.implode()))


def _without_cumulative_refunds(database: Database, events: pl.DataFrame) -> pl.DataFrame:
    """Replace each order's total of refunds by the single refunds to store, and drop the column that marks totals."""
    if events[CUMULATIVE].any():
        with database.read() as connection:
            refunds = split_cumulative_refunds(LogReader(connection, now()), events.filter(CUMULATIVE))
        events = pl.concat([events.filter(~pl.col(CUMULATIVE)), refunds])
    return events.drop(CUMULATIVE)


class _LogImport:
    """The changeset of one file of impressions or events, while it is being written under the import lock.

    Attributes:
        id: The changeset's id.
        tombstones: The erasures that there were when it began.
        erased_anonymous_ids: Further ids whose rows are left out, each with the time up to which they are.
        row_count: How many rows have been written.
        link_count: How many links have been made.
    """

    def __init__(self, database: Database, rows: StagedRows, *, kind: str, digest: str) -> None:
        self._database = database
        self._rows = rows
        self._kind = kind
        self.row_count = 0
        self.link_count = 0
        self.erased_anonymous_ids: Mapping[str, int] = {}
        with database.write() as connection:
            self.id = begin_changeset(connection, kind, file=rows.reader.name, digest=digest)
            self.tombstones = Tombstones().updated(connection)

    def write(self, chunk: pl.DataFrame, *, default_time: int | None = None) -> None:
        """Write a chunk in one transaction, except for the rows from before their user was erased.

        `default_time` is given to the rows that have no time, after they have been taken as older than any erasure.
        """
        chunk = self._drop_erased(chunk.drop(ROW, strict=False))
        if default_time is not None:
            chunk = chunk.with_columns(pl.col("timestamp").fill_null(default_time))
        with self._database.write_chunk() as connection:
            self.row_count += write_imported(connection, self._kind, self.id, chunk)

    def _drop_erased(self, chunk: pl.DataFrame) -> pl.DataFrame:
        if not self.tombstones.times:
            return chunk
        erased = {**self.erased_anonymous_ids, **self.tombstones.among(chunk["user_id"].unique())}
        if not erased:
            return chunk
        erased_until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
        return chunk.filter(erased_until.is_null() | (pl.col("timestamp") > erased_until))

    def publish(self) -> int:
        """Add the file's new items to the catalogue, make everything visible, and return the number of rows.

        A changeset with no rows and no links stays unpublished, and is deleted when the lock is released.
        """
        if not (self.row_count or self.link_count):
            return 0
        with self._database.read() as connection:
            catalogue = load_catalogue(connection)
            has_snapshot = connection.scalar(select(changesets.c.id).where(changesets.c.snapshot))
            new_tombstones = Tombstones(revision=self.tombstones.revision).updated(connection)

        item_ids = self._rows.distinct("item_id").to_list()
        new_item_ids = compress(item_ids, ~catalogue.knows(item_ids))
        patch = {"available": False} if has_snapshot else {}  # a snapshot has listed all that is on sale
        changes = [(item_id, patch) for item_id in new_item_ids]
        write_in_chunks(self._database, item_changes, changes, changeset_id=self.id)

        erased_meanwhile = new_tombstones.among(self._ids_of_people()) if new_tombstones.times else {}
        with self._database.write() as connection:
            if erased_meanwhile:
                self.row_count -= drop_rows_of(connection, self._kind, self.id, erased_meanwhile)
            publish_changeset(connection, self.id, self.row_count)
        return self.row_count

    def _ids_of_people(self) -> Iterable[str]:
        """Return the file's user ids, and its anonymous ids if it has any."""
        user_ids = self._rows.distinct("user_id")
        if "anonymous_id" in self._rows.reader.sources:
            return chain(user_ids, self._rows.distinct("anonymous_id"))
        return user_ids
