"""Writing an import's rows into the log, where they stay invisible until its changeset is published."""

from collections.abc import Collection

import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, delete, select, union_all

from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.frames import Frames, read_frames, write_frame
from butfor.database.rows import among
from butfor.log.sources import Sources
from butfor.log.tables import IMPORTED, archived_events, events, imported_impressions, recommendations
from butfor.times import FOREVER

DIGEST_LENGTH = 24  # characters, in the ids that an import makes up


def write_imported(connection: Connection, kind: str, changeset_id: int, rows: pl.DataFrame) -> int:
    """Rows of `impressions` or of `events`. Returns how many were written: a known `event_id` is passed over."""
    if kind == "events" and connection.scalar(select(archived_events.c.event_id).limit(1)) is not None:
        known = among(connection, archived_events.c.event_id, rows["event_id"].to_list())
        rows = rows.filter(
            ~pl.col("event_id").is_in(connection.scalars(select(archived_events.c.event_id).where(known)).all())
        )
    filled = rows.select(column for column in rows if column.null_count() < rows.height or column.name == "user_id")
    filled = filled.with_columns(batch_id=pl.lit(changeset_id))
    return write_frame(connection, IMPORTED[kind], filled, skip_known=kind == "events")


def drop_rows_of(connection: Connection, kind: str, changeset_id: int, user_ids: Collection[str]) -> int:
    """Take these users' rows out of an import again. Returns how many."""
    table = IMPORTED[kind]
    theirs = table.c.user_id.in_(user_ids) & (table.c.batch_id == changeset_id)
    return connection.execute(delete(table).where(theirs)).rowcount


def drop_rows_held(database: Database, changeset_id: int) -> int:
    """Of an export's rows, drop those that were served here or have been imported before. Returns how many.

    Rows without a recommendation have no key, so they are counted: the nth copy of a row in the
    file is held already if the database has n copies of it.
    """
    table = imported_impressions
    ours = table.c.batch_id == changeset_id
    with database.read() as connection:
        lines = _lines_held(Sources(connection, FOREVER), ours)
    for chunk in lines.iter_slices(WRITE_ROWS):
        with database.write_chunk() as connection:
            connection.execute(delete(table).where(ours, table.c.line.in_(chunk["line"].to_list())))
    return lines.height


def _lines_held(log: Sources, ours: ColumnElement[bool]) -> pl.DataFrame:
    table = imported_impressions
    same = "user_id", "item_id", "timestamp", "position", "recommendation_id", "source", "propensity", "placement"
    rows = select(*table.c[(*same, "reward", "line")])
    # A served impression's reward may differ between two exports, through a late event.
    key = pl.struct(*same, pl.when(pl.col("recommendation_id").is_null()).then("reward")).hash()
    new = pl.concat(frame.select("line", "recommendation_id", key=key) for frame in log.in_database(rows.where(ours)))
    held = pl.concat(frame.select(key=key) for frame in log.in_bulk(rows.where(~ours))).group_by("key").len("held")

    served = [new["recommendation_id"].clear()]
    for lists in new.drop_nulls("recommendation_id").unique("recommendation_id").iter_slices(5 * WRITE_ROWS):
        named = among(log.connection, recommendations.c.recommendation_id, lists["recommendation_id"].to_list())
        served.append(log.frame(select(recommendations.c.recommendation_id).where(named)).to_series())
    nth = pl.col("line").rank("ordinal").over("key")
    is_held = (nth <= pl.col("held")) | pl.col("recommendation_id").is_in(pl.concat(served).implode())
    return new.join(held, on="key", how="left").filter(is_held).select("line")


def items_only_in(connection: Connection, changeset_id: int) -> set[str]:
    """The items that this import names, and no other."""
    log = Sources(connection, FOREVER)

    def items(table: Table, where: ColumnElement[bool]) -> set[str]:
        return set(log.totals(select(table.c.item_id).where(where)).to_series().drop_nulls())

    named = set().union(*(items(table, table.c.batch_id == changeset_id) for table in IMPORTED.values()))
    return named.difference(*(items(table, table.c.batch_id != changeset_id) for table in IMPORTED.values()))


def id_made_for(connection: Connection, changeset_id: int) -> str | None:
    """One of the ids that an import made up for its events, if it made any: a digest, a hyphen and a row's number."""
    made_up = (
        select(table.c.event_id).where(
            table.c.event_id.like("_" * DIGEST_LENGTH + "-%"), table.c.batch_id == changeset_id
        )
        for table in (events, archived_events)
    )
    found: str | None = connection.scalar(union_all(*made_up).limit(1))
    return found


def events_with_made_up_ids(connection: Connection, changeset_id: int, limit: int | None = None) -> Frames:
    """Yield the events of an import whose ids it made up from a digest, a hyphen and the number of the row.

    Archived events are included. The frames have `event_id`, `user_id`, `item_id`, `timestamp` and `received_at`, in no
    order, and at most `limit` rows in all.
    """
    made_up_id = "_" * DIGEST_LENGTH + "-%"
    parts = []
    for table in events, archived_events:
        columns = table.c["event_id", "user_id", "item_id", "timestamp", "received_at"]
        parts.append(select(*columns).where(table.c.event_id.like(made_up_id), table.c.batch_id == changeset_id))
    return read_frames(connection, select(union_all(*parts).subquery()).limit(limit))
