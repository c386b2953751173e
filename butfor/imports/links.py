"""Importing links: from a file of them, or from the events that carry both ids."""

import polars as pl

from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.database import Database
from butfor.imports.lock import import_lock
from butfor.imports.staging import Staged
from butfor.log.links import LINKS_AT_ONCE, add_links, ids_of_person, link_row
from butfor.people.tombstones import Tombstones
from butfor.times import NEVER, now

_PAIR = ["anonymous_id", "user_id"]


def import_links(database: Database, staged: Staged) -> int:
    """Store a checked file of links. Returns how many new ones hold."""
    with import_lock(database):
        with database.write() as connection:
            changeset_id = begin_changeset(connection, "links", file=staged.reader.name)
        if made := write_links(database, staged, changeset_id):
            with database.write() as connection:
                publish_changeset(connection, changeset_id, made)
        return made


def write_links(database: Database, staged: Staged, changeset_id: int) -> int:
    """Each pair of ids in the file, but for those that an erasure covers. Returns how many new links hold. A row with
    no time is taken to be older than any erasure or undoing."""
    arrival, tombstones, made = now(), Tombstones(), 0
    for chunk in _pairs(staged).iter_slices(LINKS_AT_ONCE):
        with database.write_chunk() as connection:
            tombstones = tombstones.updated(connection)
            erased = tombstones.among([*chunk["anonymous_id"], *chunk["user_id"]])
            rows = [
                {**link_row(guest, user_id, at or arrival, arrival), "batch_id": changeset_id, "undated": at is None}
                for guest, user_id, at in chunk.iter_rows()
                if all((at or NEVER) > erased[id_] for id_ in (guest, user_id) if id_ in erased)
            ]
            made += add_links(connection, rows)
    return made


def guests_of_the_erased(database: Database, staged: Staged, tombstones: Tombstones) -> dict[str, int]:
    """The anonymous ids that the file would have linked to an erased user, each with the erasure's time."""
    if not tombstones.times:
        return {}
    firsts = _pairs(staged).unique("anonymous_id", keep="first")
    erased = tombstones.among(firsts["user_id"].unique())
    theirs = firsts.filter(pl.col("user_id").is_in(list(erased))).iter_rows()
    with database.read() as connection:
        return {
            guest: erased[user_id]
            for guest, user_id, at in theirs
            if (at or NEVER) <= erased[user_id] and len(ids_of_person(connection, guest)) == 1
        }


def _pairs(staged: Staged) -> pl.DataFrame:
    """Each `anonymous_id` and `user_id` with its earliest `timestamp`, oldest first."""
    frames = (_earliest(frame.drop_nulls(_PAIR)) for frame in staged.frames([*_PAIR, "timestamp"]))
    return _earliest(pl.concat(frames)).sort("timestamp", nulls_last=True, maintain_order=True)


def _earliest(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.group_by(_PAIR, maintain_order=True).agg(pl.min("timestamp"))
