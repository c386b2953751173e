"""Writing an import's rows into the log, where they stay invisible until its changeset is published.

These functions read the tables themselves and not the views, since they must see the rows of an unfinished import.
"""

from collections.abc import Collection

import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, delete, select, union_all

from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.frames import read_frames, write_frame
from butfor.database.rows import among
from butfor.log.sources import LogSources
from butfor.log.tables import IMPORTED, archived_events, events, imported_impressions, recommendations
from butfor.times import FOREVER

DIGEST_LENGTH = 24  # characters of the file's digest, with which the ids that an import makes up start

_LISTS_AT_ONCE = 5 * WRITE_ROWS
# Two exported impressions are the same if they agree in these columns.
_SAME_IMPRESSION = (
    "user_id",
    "item_id",
    "timestamp",
    "position",
    "recommendation_id",
    "source",
    "propensity",
    "placement",
)


def write_imported(connection: Connection, kind: str, changeset_id: int, rows: pl.DataFrame) -> int:
    """Write some of an import's rows, and return how many were written. `kind` is `impressions` or `events`.

    An event whose `event_id` is in the database or the archive already is passed over.
    """
    if kind == "events":
        rows = _without_archived_ids(connection, rows)
    # Columns that hold nothing are not sent. `user_id` always is, so that even no rows make a frame with a column.
    filled = rows.select(column for column in rows if column.null_count() < rows.height or column.name == "user_id")
    filled = filled.with_columns(batch_id=pl.lit(changeset_id))
    return write_frame(connection, IMPORTED[kind], filled, skip_known=kind == "events")


def _without_archived_ids(connection: Connection, rows: pl.DataFrame) -> pl.DataFrame:
    """Drop the events whose `event_id` is in the archive."""
    archived_ids = select(archived_events.c.event_id)
    if connection.scalar(archived_ids.limit(1)) is None:
        return rows
    is_sent = among(connection, archived_events.c.event_id, rows["event_id"].to_list())
    known_ids = connection.scalars(archived_ids.where(is_sent)).all()
    return rows.filter(~pl.col("event_id").is_in(known_ids))


def drop_rows_of(connection: Connection, kind: str, changeset_id: int, user_ids: Collection[str]) -> int:
    """Delete these users' rows from an unfinished import of `impressions` or `events`, and return how many went."""
    table = IMPORTED[kind]
    statement = delete(table).where(table.c.user_id.in_(user_ids), table.c.batch_id == changeset_id)
    return connection.execute(statement).rowcount


def drop_impressions_already_held(database: Database, changeset_id: int) -> int:
    """Delete from an unfinished import the impressions that the log holds already, and return how many went.

    The import is of a file that butfor exported. The log holds an impression if its list was served here, or if it has
    been imported before. Rows without a recommendation have no key, so they are counted: the nth copy of a row in the
    file is held if the log has n copies.
    """
    table = imported_impressions
    is_new = table.c.batch_id == changeset_id
    with database.read() as connection:
        lines = _lines_held(LogSources(connection, FOREVER), is_new)
    for chunk in lines.iter_slices(WRITE_ROWS):
        with database.write_chunk() as connection:
            connection.execute(delete(table).where(is_new, table.c.line.in_(chunk["line"].to_list())))
    return lines.height


def _lines_held(log: LogSources, is_new: ColumnElement[bool]) -> pl.DataFrame:
    """Return the `line` of each imported impression that passes `is_new` and that the log holds already."""
    query = select(*imported_impressions.c[(*_SAME_IMPRESSION, "reward", "line")])
    # A served impression's reward may differ between two exports, through a late event.
    reward_if_not_served = pl.when(pl.col("recommendation_id").is_null()).then("reward")
    key = pl.struct(*_SAME_IMPRESSION, reward_if_not_served).hash()

    new_frames = log.scan(query.where(is_new)).chunks()
    new = pl.concat(frame.select("line", "recommendation_id", key=key) for frame in new_frames)
    earlier_frames = log.scan(query.where(~is_new)).in_bulk()
    copies_held = pl.concat(frame.select(key=key) for frame in earlier_frames).group_by("key").len("copies_held")

    was_imported = pl.col("line").rank("ordinal").over("key") <= pl.col("copies_held")
    was_served = pl.col("recommendation_id").is_in(_served_here(log, new["recommendation_id"]).implode())
    return new.join(copies_held, on="key", how="left").filter(was_imported | was_served).select("line")


def _served_here(log: LogSources, recommendation_ids: pl.Series) -> pl.Series:
    """Return those of these ids that name a recommendation in this log."""
    served = [recommendation_ids.clear()]
    for chunk in recommendation_ids.drop_nulls().unique().to_frame().iter_slices(_LISTS_AT_ONCE):
        is_named = among(log.connection, recommendations.c.recommendation_id, chunk.to_series().to_list())
        served.append(log.scan(select(recommendations.c.recommendation_id).where(is_named)).collect().to_series())
    return pl.concat(served)


def items_only_in(connection: Connection, changeset_id: int) -> set[str]:
    """Return the ids of the items that this import's impressions or events name, and that no other import's do."""
    log = LogSources(connection, FOREVER)

    def item_ids(table: Table, where: ColumnElement[bool]) -> set[str]:
        return set(log.scan(select(table.c.item_id).where(where)).totals().to_series().drop_nulls())

    named = set[str]()
    for table in IMPORTED.values():
        named |= item_ids(table, table.c.batch_id == changeset_id)
    for table in IMPORTED.values():
        named -= item_ids(table, table.c.batch_id != changeset_id)
    return named


def sample_events_with_made_up_ids(connection: Connection, changeset_id: int, count: int) -> pl.DataFrame:
    """Return any `count` of an import's events that had no `event_id` in the file, so that the import made one up.

    Such an id is the start of the file's digest, a hyphen and the number of the row. Archived events are included.
    """
    made_up_id = "_" * DIGEST_LENGTH + "-%"
    parts = []
    for table in events, archived_events:
        columns = table.c["event_id", "user_id", "item_id", "type", "order_id", "timestamp", "received_at"]
        parts.append(select(*columns).where(table.c.event_id.like(made_up_id), table.c.batch_id == changeset_id))
    return pl.concat(read_frames(connection, select(union_all(*parts).subquery()).limit(count)))
