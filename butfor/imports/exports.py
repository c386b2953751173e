"""What is stored, as rows that import again unchanged."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain, islice

import polars as pl
from sqlalchemy import Connection, Table, select

from butfor.catalogue.aliases import aliases_of, owners_of
from butfor.catalogue.attributes import to_cell
from butfor.catalogue.changes import all_records, id_column
from butfor.catalogue.patches import Record
from butfor.database.chunks import WRITE_ROWS
from butfor.database.frames import Frames
from butfor.database.schema import alias_changes, item_changes, user_changes
from butfor.files.cells import CLASHING
from butfor.files.sparse import SparseTable
from butfor.log.reader import IMPRESSION_COLUMNS, LogReader
from butfor.settings import RewardRule, Settings
from butfor.times import now

_ITEM_FIELDS = {"available": bool, "value": float, "blocked": bool, "alias_ids": str}


def export(
    connection: Connection, kind: str, settings: Settings, since: int | None = None
) -> Generator[pl.DataFrame, None, None] | SparseTable:
    """The stored `items`, `users`, `impressions`, `events`, `enrolments` or `links`: all, or those that have arrived
    or changed since an instant. Of frames there is always a first, which gives the columns. Close it
    before the connection."""
    if kind in ("items", "users"):
        return _records(connection, item_changes if kind == "items" else user_changes, since)
    times = pl.col("^(timestamp|enrolled_at)$").cast(pl.Datetime("us", "UTC"))
    frames = _log(LogReader(connection, now()), kind, settings.reward_rule, since)
    return (frame.with_columns(times) for frame in frames)


def _log(log: LogReader, kind: str, rule: RewardRule, since: int | None) -> Frames:
    if kind == "enrolments":
        return log.enrolments(since)
    if kind == "events":
        return log.events(since)
    if kind == "links":
        return log.links(since)
    served = log.served_impressions(replace(rule, require_rendered=False), since or 0)  # all that was logged
    frames = chain(log.imported_impressions(arrived_since=since), served)
    return (
        frame.with_columns(user_id="sent_id", item_id="sent_item_id").select(IMPRESSION_COLUMNS) for frame in frames
    )


def _records(connection: Connection, table: Table, since: int | None) -> SparseTable:
    """Items have the columns `blocked` and `alias_ids` only in a catalogue that uses them."""
    key, fields = id_column(table), _ITEM_FIELDS if table is item_changes else {}
    names, used = set[str](), {"available", "value"}
    for _, record in all_records(connection, table):
        names.update(record["attributes"])
        used.update(record)
    has_aliases = table is item_changes and connection.scalar(select(alias_changes.c.alias_id).limit(1)) is not None
    shown = {name: kind for name, kind in fields.items() if name in used or (name == "alias_ids" and has_aliases)}
    headers = {name: CLASHING * (name in (key, *fields)) + name for name in sorted(names)}

    def rows() -> Generator[Record, None, None]:
        records = all_records(connection, table, since)
        for id_, record in _with_aliases(connection, records) if has_aliases else records:
            own = {name: record.get(name, False if name == "blocked" else None) for name in shown}
            yield {key: id_, **own, **{headers[name]: to_cell(value) for name, value in record["attributes"].items()}}

    return SparseTable(pl.Schema({key: str, **shown, **dict.fromkeys(headers.values(), str)}), rows())


def _with_aliases(connection: Connection, records: Iterator[tuple[str, Record]]) -> Iterator[tuple[str, Record]]:
    """Less the items whose ids have become aliases."""
    while chunk := dict(islice(records, WRITE_ROWS)):
        superseded, aliases = owners_of(connection, chunk), aliases_of(connection, chunk)
        for id_, record in chunk.items():
            if id_ not in superseded:
                yield id_, record | {"alias_ids": to_cell([*aliases[id_]]) if id_ in aliases else None}
