"""Writing an import's rows into the log, where they stay invisible until its changeset is published."""

from collections.abc import Collection

import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, case, delete, func, select

from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.frames import read_frames, write_frame
from butfor.log.tables import IMPORTED, events, imported_impressions, recommendations

DIGEST_LENGTH = 24  # characters, in the ids that an import makes up


def write_imported(connection: Connection, kind: str, changeset_id: int, rows: pl.DataFrame) -> int:
    """Rows of `impressions` or of `events`. Returns how many were written: a known `event_id` is passed over."""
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
    query = select(copies.c.line).where(copies.c.batch_id == changeset_id, held)
    with database.read() as connection:
        lines = pl.concat(read_frames(connection, query))
    for chunk in lines.iter_slices(WRITE_ROWS):
        with database.write_chunk() as connection:
            connection.execute(delete(table).where(ours, table.c.line.in_(chunk["line"].to_list())))
    return lines.height


def items_only_in(connection: Connection, changeset_id: int) -> set[str]:
    """The items that this import names, and no other."""

    def items(table: Table, where: ColumnElement[bool]) -> set[str]:
        return set(connection.scalars(select(table.c.item_id).where(where, table.c.item_id.is_not(None)).distinct()))

    named = set().union(*(items(table, table.c.batch_id == changeset_id) for table in IMPORTED.values()))
    return named.difference(*(items(table, table.c.batch_id != changeset_id) for table in IMPORTED.values()))


def id_made_for(connection: Connection, changeset_id: int) -> str | None:
    """One of the ids that an import made up for its events, if it made any: a digest, a hyphen and a row's number."""
    made_up = events.c.event_id.like("_" * DIGEST_LENGTH + "-%") & (events.c.batch_id == changeset_id)
    found: str | None = connection.scalar(select(events.c.event_id).where(made_up).limit(1))
    return found
