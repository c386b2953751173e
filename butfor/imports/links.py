"""Importing links: from a file of them, or from the events that carry both ids."""

import polars as pl
from sqlalchemy import select

from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.database import Database
from butfor.database.schema import changesets
from butfor.imports.lock import import_lock
from butfor.imports.staging import Staged
from butfor.log.links import LINKS_AT_ONCE, add_links, link_row
from butfor.people.tombstones import Tombstones
from butfor.times import NEVER, now

_PAIR = ["anonymous_id", "user_id"]


def import_links(database: Database, staged: Staged) -> int:
    """Store a checked file of links. Returns how many new ones hold."""
    digest = f"links {staged.reader.digest.hexdigest()}"
    with import_lock(database):
        with database.write() as connection:
            if connection.scalar(select(changesets.c.id).filter_by(digest=digest)):
                return 0
            changeset_id = begin_changeset(connection, "links", file=str(staged.reader.path), digest=digest)
        if made := write_links(database, staged, changeset_id):
            with database.write() as connection:
                publish_changeset(connection, changeset_id, made)
        return made


def write_links(database: Database, staged: Staged, changeset_id: int) -> int:
    """Each pair of ids in the file, oldest first, but for those that an erasure covers. Returns how many hold."""
    frames = (_earliest(frame.drop_nulls(_PAIR)) for frame in staged.frames([*_PAIR, "timestamp"]))
    pairs = _earliest(pl.concat(frames)).sort("timestamp", nulls_last=True, maintain_order=True)
    arrival, tombstones, made = now(), Tombstones(), 0
    for chunk in pairs.iter_slices(LINKS_AT_ONCE):
        with database.write_chunk() as connection:
            tombstones = tombstones.updated(connection)
            erased = tombstones.among([*chunk["anonymous_id"], *chunk["user_id"]])
            rows = [
                {**link_row(guest, user_id, arrival if at is None else at, arrival), "batch_id": changeset_id}
                for guest, user_id, at in chunk.select(*_PAIR, "timestamp").iter_rows()
                if all((at or NEVER) > erased[id_] for id_ in (guest, user_id) if id_ in erased)
            ]
            made += add_links(connection, rows)
    return made


def _earliest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(_PAIR, maintain_order=True).agg(pl.min("timestamp"))
