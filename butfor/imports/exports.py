"""What is stored, as frames that import again unchanged. There is always a first frame, which gives the columns."""

from dataclasses import replace
from itertools import chain, islice

import polars as pl
from sqlalchemy import Connection, Table

from butfor.catalogue.attributes import to_cell
from butfor.catalogue.changes import all_records, id_column
from butfor.database.frames import CHUNK_ROWS
from butfor.database.schema import item_changes, user_changes
from butfor.files.cells import CLASHING
from butfor.log.reader import IMPRESSION_COLUMNS, LogReader
from butfor.log.resolver import Frames
from butfor.settings import RewardRule, Settings
from butfor.times import now


def export(connection: Connection, kind: str, settings: Settings) -> Frames:
    """All the stored `items`, `users`, `impressions`, `events`, `enrolments` or `links`."""
    if kind == "items":
        return _records(connection, item_changes, {"available": bool, "value": float})
    if kind == "users":
        return _records(connection, user_changes, {})
    times = pl.col("^(timestamp|enrolled_at)$").cast(pl.Datetime("us", "UTC"))
    return (frame.with_columns(times) for frame in _log(LogReader(connection, now()), kind, settings.reward_rule))


def _log(log: LogReader, kind: str, rule: RewardRule) -> Frames:
    if kind == "enrolments":
        return log.enrolments()
    if kind == "events":
        return log.events()
    if kind == "links":
        return log.links()
    served = log.served_impressions(replace(rule, require_rendered=False))  # all that was logged
    frames = chain(log.imported_impressions(), served)
    return (frame.with_columns(user_id="sent_id").select(IMPRESSION_COLUMNS) for frame in frames)


def _records(connection: Connection, table: Table, fields: dict[str, type]) -> Frames:
    key = id_column(table)
    attributes = sorted({name for _, record in all_records(connection, table) for name in record["attributes"]})
    headers = [CLASHING * (name in (key, *fields)) + name for name in attributes]
    schema = pl.Schema({key: str, **fields, **dict.fromkeys(headers, str)})
    yield schema.to_frame()
    rows = (
        (id_, *map(record.get, fields), *(to_cell(record["attributes"].get(a)) for a in attributes))
        for id_, record in all_records(connection, table)
    )
    while chunk := list(islice(rows, CHUNK_ROWS)):
        yield pl.DataFrame(chunk, schema, orient="row")
