"""Erasing a user for good.

A tombstone, a keyed hash of the id and a time, stays behind. Whatever could bring the past back (a
drained spool, an import, an older model, Redis) consults it; what the user does later is new.
"""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection, delete, select

from butfor.storage import schema
from butfor.storage.rows import Row, insert_rows
from butfor.storage.schema import tombstones
from butfor.storage.state import raise_revision, read_state
from butfor.times import now

PERSONAL = (
    schema.recommendations,
    schema.events,
    schema.enrolments,
    schema.imported_impressions,
    schema.user_changes,
)
NEVER = -(2**63)


@dataclass(frozen=True)
class Tombstones:
    secret: str = ""
    revision: int = 0
    times: Mapping[str, int] = field(default_factory=dict)

    def updated(self, connection: Connection) -> Self:
        query = select(tombstones).where(tombstones.c.revision > self.revision)
        if not (rows := connection.execute(query).all()):
            return self
        times = {**self.times, **{row.user_hash: row.erased_at for row in rows}}
        return type(self)(read_state(connection).secret, max(row.revision for row in rows), times)

    def erased_at(self, user_id: str) -> int:
        return self.times.get(_hash(self.secret, user_id), NEVER) if self.times else NEVER

    def among(self, user_ids: Iterable[str]) -> dict[str, int]:
        """When each of these users was erased, for those who were."""
        times = ((user_id, self.erased_at(user_id)) for user_id in user_ids) if self.times else ()
        return {user_id: time for user_id, time in times if time != NEVER}

    def surviving(self, rows: Sequence[Row]) -> list[Row]:
        """Log rows, less those that an erasure covers."""
        times = "timestamp", "received_at", "enrolled_at"
        return [
            row
            for row in rows
            if min(row[time] for time in times if time in row) > self.erased_at(row["user_id"])
        ]


def erase(connection: Connection, user_id: str) -> int:
    """Returns its revision."""
    revision = raise_revision(connection)
    user_hash = _hash(read_state(connection).secret, user_id)
    row = {"user_hash": user_hash, "erased_at": now(), "revision": revision}
    again = "(user_hash) DO UPDATE SET erased_at = excluded.erased_at, revision = excluded.revision"
    insert_rows(connection, tombstones, [row], again)
    for table in PERSONAL:
        connection.execute(delete(table).where(table.c.user_id == user_id))
    return revision


def _hash(secret: str, user_id: str) -> str:
    return hmac.digest(secret.encode(), user_id.encode(), "sha256")[:16].hex()
