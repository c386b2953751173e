"""Tombstones: what stays behind of an erased user, a keyed hash of the id and a time.

Whatever could bring the past back (a drained spool, an import, an older model, Redis) consults them.
What the user does later is new.
"""

import hmac
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection, select

from butfor.database.rows import Row
from butfor.database.schema import tombstones
from butfor.database.state import read_state
from butfor.times import NEVER


@dataclass(frozen=True)
class Tombstones:
    """Every erasure up to one revision, by the hash of the user's id."""

    secret: str = ""
    revision: int = 0
    times: Mapping[str, int] = field(default_factory=dict)
    dated_until: Mapping[str, int] = field(default_factory=dict)

    def updated(self, connection: Connection) -> Self:
        """With the erasures since."""
        query = select(tombstones).where(tombstones.c.revision > self.revision)
        if not (rows := connection.execute(query).all()):
            return self
        times = {**self.times, **{row.user_hash: row.erased_at for row in rows}}
        until = {**self.dated_until, **{row.user_hash: row.dated_until for row in rows}}
        revision = max(row.revision for row in rows)
        return type(self)(read_state(connection).secret, revision, times, until)

    def erased_at(self, user_id: str) -> int:
        """When this user was last erased, or NEVER."""
        return self.times.get(user_hash(self.secret, user_id), NEVER) if self.times else NEVER

    def among(self, user_ids: Iterable[str]) -> dict[str, int]:
        """For those of these users who were erased, the latest time that an erased row can bear."""
        hashed = ((id_, user_hash(self.secret, id_)) for id_ in user_ids) if self.times else ()
        return {id_: self.dated_until[key] for id_, key in hashed if key in self.times}

    def surviving(self, rows: Sequence[Row]) -> list[Row]:
        """Log rows, less those that an erasure covers."""
        return [row for row in rows if not (self.times and self._covers(row))]

    def _covers(self, row: Row) -> bool:
        """A link is both its ids' row. An event is only its user's, whose computer may have been someone else's too."""
        whose = (
            [row["user_id"]] if "type" in row else [row[name] for name in ("user_id", "anonymous_id") if name in row]
        )
        dated: int = min(row[time] for time in ("timestamp", "received_at", "enrolled_at") if time in row)
        return dated <= max(map(self.erased_at, whose))


def user_hash(secret: str, user_id: str) -> str:
    """What a tombstone has in place of the id."""
    return hmac.digest(secret.encode(), user_id.encode(), "sha256")[:16].hex()
