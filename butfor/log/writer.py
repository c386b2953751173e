"""Writing the service's own rows to the log: recommendations, events, enrolments and links."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cache
from typing import Self

from sqlalchemy import Connection, Table, select

from butfor.database.rows import Row, among, driver, insert_from_json, insert_rows, to_json
from butfor.log.links import add_links
from butfor.log.tables import enrolments, events, recommendations
from butfor.times import SECOND, now

_LAST_ERASURE = "SELECT coalesce(max(erased_at), 0) FROM tombstones"

# Feedback outranks an imported copy of itself, which an undo or a failure may yet take away.
_CLAIM_EVENT = (
    "(event_id) DO UPDATE SET "
    + ", ".join(f'"{name}" = excluded."{name}"' for name in events.columns.keys()[1:] if name != "beside_items")
    + " WHERE events.batch_id IS NOT NULL"
)
_KEEP_EARLIEST = (
    "(user_id, experiment) DO UPDATE"
    " SET enrolled_at = excluded.enrolled_at, arm = excluded.arm, context = excluded.context"
    " WHERE excluded.enrolled_at < enrolments.enrolled_at"
)


@dataclass
class LogEntries:
    """Rows for the log. They carry their own keys, so that writing them again changes nothing."""

    recommendations: list[Row] = field(default_factory=list)
    enrolments: list[Row] = field(default_factory=list)
    events: list[Row] = field(default_factory=list)
    links: list[Row] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Collection[Self], keep: Callable[[list[Row]], list[Row]]) -> Self:
        """All these rows together; of each table's, those that `keep` returns."""
        names = (column.name for column in fields(cls))
        return cls(*(keep([row for part in parts for row in getattr(part, n)]) for n in names))

    def inserts(self) -> Iterator[tuple[Table, list[Row], str]]:
        """Each table that has any, but for the links: its rows, and what to do on meeting a key again."""
        if self.recommendations:
            yield recommendations, self.recommendations, "DO NOTHING"
        if self.enrolments:
            yield enrolments, _firsts(self.enrolments, "user_id", "experiment"), _KEEP_EARLIEST
        if self.events:
            yield events, _firsts(self.events, "event_id"), _CLAIM_EVENT

    def one_by_one(self) -> Iterator["LogEntries"]:
        """Each row by itself."""
        for table in fields(self):
            for row in getattr(self, table.name):
                yield LogEntries(**{table.name: [row]})

    def __len__(self) -> int:
        """An enrolment does not count, as it only comes with a recommendation."""
        return len(self.recommendations) + len(self.events) + len(self.links)


def append(connection: Connection, entries: LogEntries) -> None:
    """Write the rows in the caller's transaction."""
    if entries.recommendations and connection.dialect.name == "postgresql":
        entries = replace(entries, recommendations=_not_stored(connection, entries.recommendations))
    for insert in entries.inserts():
        insert_rows(connection, *insert)
    add_links(connection, entries.links)


def _not_stored(connection: Connection, rows: list[Row]) -> list[Row]:
    """A key is unique only within a partition, and a spool from before format 0006 can repeat the undivided one's."""
    if (first := min(row["timestamp"] for row in rows)) > now() - SECOND:
        return rows
    named = among(connection, recommendations.c.recommendation_id, [row["recommendation_id"] for row in rows])
    stored = set(
        connection.scalars(
            select(recommendations.c.recommendation_id).where(named, recommendations.c.timestamp >= first)
        )
    )
    return [row for row in rows if row["recommendation_id"] not in stored]


def append_unless_overtaken(connection: Connection, entries: LogEntries, made_at: int) -> bool:
    """Returns False, and writes nothing, if a user has been erased since the rows were made: a write that was
    held up must not bring them back."""
    if driver(connection).execute(_LAST_ERASURE).fetchone()[0] >= made_at:
        return False
    append(connection, entries)
    return True


def append_statement(entries: LogEntries, made_at: int) -> tuple[str, list[object]]:
    """`append_unless_overtaken` as one Postgres statement and its parameters, so that it takes one round trip.
    It returns a row if it wrote. It cannot take links."""
    inserts = list(entries.inserts())
    statement = _statement(*((table, on_conflict) for table, _, on_conflict in inserts))
    return statement, [made_at, *(to_json(rows) for _, rows, _ in inserts)]


@cache
def _statement(*inserts: tuple[Table, str]) -> str:
    steps = (
        f"step{n} AS ({insert_from_json(table, on_conflict, where='EXISTS (TABLE in_time)')})"
        for n, (table, on_conflict) in enumerate(inserts)
    )
    return f"WITH in_time AS (SELECT WHERE ({_LAST_ERASURE}) < %s), {', '.join(steps)} TABLE in_time"


def _firsts(rows: Sequence[Row], *key: str) -> list[Row]:
    """Postgres refuses one key twice in an upsert, and deadlocks on keys in differing orders."""
    firsts = {tuple(row[name] for name in key): row for row in reversed(rows)}
    return [firsts[each] for each in sorted(firsts)]


def new_id(at: int) -> str:
    """A key for a row made at this instant. The time comes first, so that new keys land at the end of their index."""
    return f"{at // 1000:012x}{os.urandom(10).hex()}"
