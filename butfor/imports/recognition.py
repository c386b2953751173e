"""Recognising a file of events by its rows, where its digest cannot tell that it has been imported.

An imported event that has no id of its own gets one from its file's digest and its row's number, so the same file adds
nothing the second time. But a digest covers only the columns that were read. Release 0.1.0 read fewer, and recorded no
digest with its imports of events, so their files may give other ids today, and their money would count twice.

The row numbers in the ids still hold. So a file is taken to start with the rows of such an import if that import's
events are found in the file at their own rows: most of a quick sample of them, and then most of the last ones.
"""

from typing import NamedTuple

import polars as pl
from sqlalchemy import Connection, select

from butfor.database.changesets import HIDDEN
from butfor.database.schema import changesets
from butfor.files.reader import ROW
from butfor.imports.staging import StagedRows
from butfor.log.importing import events_with_made_up_ids

_SAMPLED_EVENTS = 100  # of each import
_ROW_IN_ID = pl.col("event_id").str.extract(r"-(\d+)$").cast(pl.Int64, strict=False).alias(ROW)


class StoredRows(NamedTuple):
    """An import, and how many of a file's first rows it covers, counting any that it rejected."""

    import_id: int
    row_count: int


def find_stored_rows(connection: Connection, rows: StagedRows) -> StoredRows | None:
    """Return the old import that has stored the first rows of this file of events, or None if none has.

    Only imports that recorded no digest (a hash of their file) are tried, as release 0.1.0 made them. The file may be
    the one that was imported, or a later export that starts with the same rows. If several imports match, the result is
    the one that covers most rows.
    """
    has_no_digest = (changesets.c.kind == "events") & changesets.c.digest.is_(None) & ~HIDDEN
    import_ids = connection.scalars(select(changesets.c.id).where(has_no_digest)).all()
    if not import_ids:
        return None
    quick_samples = pl.concat(_sample_any_events(connection, import_id) for import_id in import_ids)
    candidate_ids = _keep_imports_found_in_file(quick_samples, rows)["import_id"].unique()
    if candidate_ids.is_empty():
        return None
    last_events = pl.concat(_sample_last_events(connection, import_id) for import_id in candidate_ids)
    confirmed = _keep_imports_found_in_file(last_events, rows)
    if confirmed.is_empty():
        return None
    import_id, last_row = confirmed.sort(ROW, "import_id").select("import_id", ROW).row(-1)
    return StoredRows(import_id, row_count=last_row + 1)


def _sample_any_events(connection: Connection, import_id: int) -> pl.DataFrame:
    """Return a few of an import's events, each with its ROW and `import_id`."""
    events = pl.concat(events_with_made_up_ids(connection, import_id, limit=_SAMPLED_EVENTS))
    return events.with_columns(_ROW_IN_ID, import_id=pl.lit(import_id))


def _sample_last_events(connection: Connection, import_id: int) -> pl.DataFrame:
    """Return the events of an import's last few rows, each with its ROW and `import_id`. This reads all its events."""
    frames = events_with_made_up_ids(connection, import_id)
    last_of_each_frame = pl.concat(frame.with_columns(_ROW_IN_ID).top_k(_SAMPLED_EVENTS, by=ROW) for frame in frames)
    return last_of_each_frame.top_k(_SAMPLED_EVENTS, by=ROW).drop_nulls(ROW).with_columns(import_id=pl.lit(import_id))


def _keep_imports_found_in_file(samples: pl.DataFrame, rows: StagedRows) -> pl.DataFrame:
    """Keep the samples of the imports most of whose events match their rows of the file, by user, item and any time."""
    frames = rows.frames([ROW, "user_id", "anonymous_id", "item_id", "timestamp"])
    at_sampled_rows = pl.concat(frame.join(samples, on=ROW, how="semi") for frame in frames)
    pairs = samples.join(at_sampled_rows, on=ROW, how="left", suffix="_in_file")

    same_user = (pl.col("user_id") == pl.col("user_id_in_file")) | (pl.col("user_id") == pl.col("anonymous_id"))
    same_item = pl.col("item_id").eq_missing(pl.col("item_id_in_file"))
    was_undated = pl.col("timestamp") == pl.col("received_at")
    same_time = was_undated | (pl.col("timestamp") == pl.col("timestamp_in_file")).fill_null(True)
    is_in_file = (same_user & same_item & same_time).fill_null(False)
    return pairs.filter(is_in_file.mean().over("import_id") > 0.5)
