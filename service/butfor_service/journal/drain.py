"""Moving spooled rows to the database. One that it refuses is set aside, so that the rest go on."""

import logging
from collections.abc import Callable, Iterator, Sequence

from butfor.database.database import FAILURES, Database, describe, refuses_rows
from butfor.database.state import hold_state
from butfor.log.writer import LogEntries, append
from butfor.people.tombstones import Tombstones
from butfor_service.journal.spool import Spool
from butfor_service.monitoring import metrics

RETRY_SECONDS = 600  # between tries of the rows that were set aside

logger = logging.getLogger(__name__)


class Drain:
    """Empties a machine's spool. Every worker has one, and they may run at once."""

    def __init__(
        self, database: Database, spool: Spool, set_aside: Spool, linked: Callable[[set[tuple[str, str]]], object] = set
    ) -> None:
        """`linked` is told the pairs of ids that it has stored."""
        self._database, self._spool, self._set_aside, self._linked = database, spool, set_aside, linked

    def run(self) -> None:
        """Store or set aside all that is waiting."""
        for waiting, tombstones in self._chunks(self._spool):
            rows = [row for entries in waiting.values() for row in entries.one_by_one()]
            refused = sum(self._put_aside(row, why) for row, why in self._store(rows, tombstones))
            removed = sum(len(waiting[key]) for key in self._spool.remove(list(waiting)))
            metrics.DRAINED.inc(max(removed - refused, 0))

    def retry(self) -> None:
        """The cause of a refusal may have been mended, or the row's user erased."""
        for waiting, tombstones in self._chunks(self._set_aside):
            settled = [key for key, row in waiting.items() if not self._store([row], tombstones)]
            metrics.DRAINED.inc(sum(len(waiting[key]) for key in self._set_aside.remove(settled)))

    def _chunks(self, spool: Spool) -> Iterator[tuple[dict[int, LogEntries], Tombstones]]:
        """With the erasures so far, so that a write has only the very latest to read."""
        tombstones = Tombstones()
        for waiting in spool.waiting():
            with self._database.read() as connection:
                tombstones = tombstones.updated(connection)
            yield waiting, tombstones

    def _store(self, rows: Sequence[LogEntries], tombstones: Tombstones) -> list[tuple[LogEntries, str]]:
        """Returns those that the database refuses, each with its reason. They are found by halving."""
        try:
            with self._database.write() as connection:
                hold_state(connection)  # so that an erasure comes wholly before or wholly after
                current = tombstones.updated(connection)
                append(connection, LogEntries.joined(rows, current.surviving))
        except FAILURES as error:
            if not refuses_rows(error):
                raise
            if len(rows) == 1:
                return [(rows[0], describe(error))]
            half = len(rows) // 2
            return self._store(rows[:half], tombstones) + self._store(rows[half:], tombstones)
        if pairs := {(link["anonymous_id"], link["user_id"]) for row in rows for link in row.links}:
            self._linked(pairs)
        return []

    def _put_aside(self, row: LogEntries, why: str) -> int:
        """Returns what the row counts for among spooled rows, if it was not aside already."""
        if not self._set_aside.add_once(row):
            return 0
        logger.error("setting aside a row that the database refuses: %s", why)
        metrics.SET_ASIDE.inc()
        return len(row)
