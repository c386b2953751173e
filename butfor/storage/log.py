"""The service's own log: recommendations, events and enrolments."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, Table, func, select

from butfor.errors import NotFoundError
from butfor.storage.batches import visible
from butfor.storage.rows import Row, driver, insert_rows
from butfor.storage.schema import enrolments, events, recommendations

LAST_ERASURE = "SELECT coalesce(max(erased_at), 0) FROM tombstones"

# Feedback outranks an imported copy of itself, which an undo or a failure may yet take away.
_CLAIM_EVENT = (
    "(event_id) DO UPDATE SET "
    + ", ".join(f'"{name}" = excluded."{name}"' for name in events.columns.keys()[1:])
    + " WHERE events.batch_id IS NOT NULL"
)
_KEEP_EARLIEST = (
    "(user_id, experiment) DO UPDATE SET enrolled_at = excluded.enrolled_at"
    " WHERE excluded.enrolled_at < enrolments.enrolled_at"
)


@dataclass
class Entries:
    """Rows that carry their own keys, so that writing them again changes nothing."""

    recommendations: list[Row] = field(default_factory=list)
    enrolments: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Collection[Self], keep: Callable[[list[Row]], list[Row]]) -> Self:
        names = (column.name for column in fields(cls))
        return cls(*(keep([row for part in parts for row in getattr(part, n)]) for n in names))

    def inserts(self) -> Iterator[tuple[Table, list[Row], str]]:
        """Each table that has any, its rows, and what to do on meeting a key again."""
        if self.recommendations:
            yield recommendations, self.recommendations, "DO NOTHING"
        if self.enrolments:
            yield enrolments, _firsts(self.enrolments, "user_id", "experiment"), _KEEP_EARLIEST
        if self.events:
            yield events, _firsts(self.events, "event_id"), _CLAIM_EVENT

    def __len__(self) -> int:
        return len(self.recommendations) + len(self.events)


def append(connection: Connection, entries: Entries) -> None:
    for insert in entries.inserts():
        insert_rows(connection, *insert)


def append_unless_overtaken(connection: Connection, entries: Entries, made_at: int) -> bool:
    """A write that was held up must not bring back a user who has been erased meanwhile."""
    if driver(connection).execute(LAST_ERASURE).fetchone()[0] >= made_at:
        return False
    append(connection, entries)
    return True


def _firsts(rows: Sequence[Row], *key: str) -> list[Row]:
    """Postgres refuses one key twice in an upsert, and deadlocks on keys in differing orders."""
    firsts = {tuple(row[name] for name in key): row for row in reversed(rows)}
    return [firsts[each] for each in sorted(firsts)]


def read_recommendation(connection: Connection, recommendation_id: str) -> dict[str, Any]:
    query = select(recommendations).where(recommendations.c.recommendation_id == recommendation_id)
    row = connection.execute(query).mappings().first()
    if row is None:
        raise NotFoundError(f"there is no recommendation {recommendation_id}")
    return dict(row)


def counted_events(types: Sequence[str]) -> ColumnElement[bool]:
    """Events of these types, less the refunds."""
    return visible(events) & events.c.type.in_(types) & (func.coalesce(events.c.value, 0) >= 0)
