"""What is stored, as frames that import again unchanged. Each export starts with an empty frame,
which gives the columns even when there are no rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import polars as pl
from sqlalchemy import Connection, Select, Table, select

from butfor.attributes import to_cell
from butfor.files.cells import CLASHING
from butfor.settings import Settings
from butfor.storage import impressions
from butfor.storage.batches import visible
from butfor.storage.changes import all_records, id_column
from butfor.storage.frames import CHUNK_ROWS, read_frame, read_frames
from butfor.storage.schema import enrolments, events, item_changes, user_changes
from butfor.times import now

Frames = Iterator[pl.DataFrame]


def export(connection: Connection, kind: str, settings: Settings) -> Frames:
    times = pl.col("^(timestamp|enrolled_at)$").cast(pl.Datetime("us", "UTC"))
    for frame in _EXPORTS[kind](connection, settings):
        yield frame if kind in ("items", "users") else frame.with_columns(times)


def _rows(connection: Connection, query: Select[Any]) -> Frames:
    yield read_frame(connection, query.limit(0))
    yield from read_frames(connection, query)


def _impressions(connection: Connection, settings: Settings) -> Frames:
    yield from _rows(connection, impressions.imported(*impressions.COLUMNS))
    rule = replace(settings.reward_rule, require_rendered=False)  # all that was logged
    for frame in impressions.served(connection, rule, now()):
        yield frame.select(impressions.COLUMNS)


def _events(connection: Connection, _: Settings) -> Frames:
    names = "user_id item_id type value timestamp event_id order_id recommendation_id"
    query = select(*events.c[tuple(names.split())]).where(visible(events))
    return _rows(connection, query.order_by(events.c.timestamp, events.c.event_id))


def _enrolments(connection: Connection, _: Settings) -> Frames:
    query = select(*enrolments.c["experiment", "user_id", "arm", "enrolled_at"])
    return _rows(connection, query.order_by(*enrolments.c["experiment", "enrolled_at", "user_id"]))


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


_EXPORTS: dict[str, Callable[[Connection, Settings], Frames]] = {
    "impressions": _impressions,
    "events": _events,
    "enrolments": _enrolments,
    "items": lambda connection, _: _records(connection, item_changes, {"available": bool, "value": float}),
    "users": lambda connection, _: _records(connection, user_changes, {}),
}
