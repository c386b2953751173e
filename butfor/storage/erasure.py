"""Erasing a user for good.

A tombstone, a keyed hash of the id and a time, stays behind. Whatever could bring the past back (a
drained spool, an import, an older model, Redis) consults it; what the user does later is new.
"""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection, delete, func, insert, select

from butfor.storage import schema
from butfor.storage.rows import Row
from butfor.storage.schema import tombstones
from butfor.storage.state import raise_revision, read_state
from butfor.times import now

NEVER = -(2**63)


@dataclass(frozen=True)
class Tombstones:
    secret: str = ""
    revision: int = 0
    times: Mapping[str, int] = field(default_factory=dict)
    dated_until: Mapping[str, int] = field(default_factory=dict)

    def updated(self, connection: Connection) -> Self:
        query = select(tombstones).where(tombstones.c.revision > self.revision)
        if not (rows := connection.execute(query).all()):
            return self
        times = {**self.times, **{row.user_hash: row.erased_at for row in rows}}
        until = {**self.dated_until, **{row.user_hash: row.dated_until for row in rows}}
        revision = max(row.revision for row in rows)
        return type(self)(read_state(connection).secret, revision, times, until)

    def erased_at(self, user_id: str) -> int:
        return self.times.get(_hash(self.secret, user_id), NEVER) if self.times else NEVER

    def among(self, user_ids: Iterable[str]) -> dict[str, int]:
        """For those of these users who were erased, the latest time that an erased row can bear."""
        hashed = ((id_, _hash(self.secret, id_)) for id_ in user_ids) if self.times else ()
        return {id_: self.dated_until[key] for id_, key in hashed if key in self.times}

    def surviving(self, rows: Sequence[Row]) -> list[Row]:
        """Log rows, less those that an erasure covers."""
        times = "timestamp", "received_at", "enrolled_at"
        return [row for row in rows if min(row[time] for time in times if time in row) > self.erased_at(row["user_id"])]


def erase(connection: Connection, user_id: str) -> int:
    """Returns its revision."""
    events = schema.events
    latest = connection.scalar(select(func.max(events.c.timestamp)).filter_by(user_id=user_id))
    # First, as it scans the table, and others wait for the lock that the revision takes.
    connection.execute(delete(schema.imported_impressions).filter_by(user_id=user_id))
    revision = raise_revision(connection)
    for table in schema.recommendations, events, schema.enrolments, schema.user_changes:
        connection.execute(delete(table).filter_by(user_id=user_id))
    key = {"user_hash": _hash(read_state(connection).secret, user_id)}
    before = connection.scalar(delete(tombstones).filter_by(**key).returning(tombstones.c.dated_until))
    times = {"erased_at": (at := now()), "dated_until": max(at, latest or 0, before or 0)}
    connection.execute(insert(tombstones).values(revision=revision, **key, **times))
    return revision


def _hash(secret: str, user_id: str) -> str:
    return hmac.digest(secret.encode(), user_id.encode(), "sha256")[:16].hex()
