"""Stored placements. Every revision is kept, so that a replay finds the rules of its time."""

from collections.abc import Mapping
from functools import lru_cache

import orjson
from sqlalchemy import Connection, func, insert, select, tuple_

from butfor.database.audit import COMMAND_LINE, record
from butfor.database.rows import to_json
from butfor.database.schema import placements
from butfor.database.state import raise_revision
from butfor.errors import NotFoundError
from butfor.policy.placement import NO_PLACEMENT, Fields, Placement

Placements = Mapping[str, Placement]  # by name


def read_placements(connection: Connection, known: Placements | None = None) -> Placements:
    """As they stand now, in order of name. One that is `known` and has not changed stays the very same."""
    latest = select(placements.c.name, func.max(placements.c.revision)).group_by(placements.c.name)
    current = tuple_(placements.c.name, placements.c.revision).in_(latest.correlate(None))
    found = {}
    for name, revision, fields in sorted(
        connection.execute(select(placements).where(current, placements.c.fields.is_not(None)))
    ):
        earlier = (known or {}).get(name, NO_PLACEMENT)
        found[name] = earlier if earlier.revision == revision else Placement(orjson.loads(fields), revision)
    return found


def named(stored: Placements, name: str) -> Placement:
    """The placement of this name, which must be stored."""
    if name not in stored:
        raise NotFoundError(f"there is no placement {name!r}: see `butfor placements show`")
    return stored[name]


def change_placements(
    connection: Connection, changes: Mapping[str, Fields | None], by: str = COMMAND_LINE
) -> list[str]:
    """Store these, and delete those that are None, all as one revision. Returns the names that this changed."""
    revision, stored = raise_revision(connection), read_placements(connection)
    changed = [name for name, fields in changes.items() if fields != (stored[name].fields if name in stored else None)]
    for name in changed:
        fields = None if changes[name] is None else to_json(changes[name])
        connection.execute(insert(placements).values(name=name, revision=revision, fields=fields))
        record(connection, by, _summary(name, stored.get(name), changes[name]))
    return changed


def _summary(name: str, before: Placement | None, after: Fields | None) -> str:
    if before is None or after is None:
        return f"{'Deleted' if before else 'Added'} placement “{name}”"
    changed = (each for each in {**before.fields, **after} if before.fields.get(each) != after.get(each))
    return f"Changed placement “{name}”: {', '.join(changed)}"


class PlacementReplay:
    """The placements that logged recommendations were made under."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.at = lru_cache(maxsize=1024)(self._read)

    def _read(self, name: str | None, revision: int | None) -> Placement:
        if revision is None:
            return NO_PLACEMENT
        fields = self._connection.scalar(select(placements.c.fields).filter_by(name=name, revision=revision))
        return Placement(orjson.loads(fields or "{}"), revision)  # a restore may have lost it, and a spool not its rows
