"""Dividing the log among several processes that read it between them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, false, func, select, true, tuple_

from butfor.log.archive.files import ArchiveFile


class LogShare(NamedTuple):
    """One process's part of the log: a run of the archive's files, and a range of the database's rows.

    The snapshots of all the processes must list the same files, and all must ask the same questions in the same order.
    """

    number: int = 0  # of this process, from 0
    processes: int = 1
    broadcast: Callable[[Any], Any] = lambda value: value  # every process calls it, and gets the first one's value

    def of_files(self, files: Sequence[ArchiveFile]) -> Sequence[ArchiveFile]:
        """Return the consecutive files that this process reads, chosen so that each process gets about as many rows."""
        total_rows = sum(file.rows for file in files)
        rows_before = 0
        own_files = []
        for file in files:
            middle = rows_before + file.rows / 2
            if middle * self.processes // total_rows == self.number:
                own_files.append(file)
            rows_before += file.rows
        return own_files

    def of_rows(
        self, connection: Connection, key: Sequence[ColumnElement[int]], where: ColumnElement[bool]
    ) -> ColumnElement[bool]:
        """Return a condition that picks about this process's share of the database's rows that pass `where`.

        The condition includes `where`, and adds a range of `key`, which must be indexed. Every process must make this
        call, because process 0 chooses the ranges and sends them to the others.
        """
        starts = self.broadcast(self._range_starts(connection, key, where) if self.number == 0 else None)
        if not starts:
            return where if self.number == 0 else false()
        is_first = self.number == 0
        is_last = self.number + 1 == self.processes
        from_start = true() if is_first else tuple_(*key) >= starts[self.number]
        before_next = true() if is_last else tuple_(*key) < starts[self.number + 1]
        return and_(where, from_start, before_next)

    def _range_starts(
        self, connection: Connection, key: Sequence[ColumnElement[int]], where: ColumnElement[bool]
    ) -> list[tuple[int, ...]]:
        """Return the key at which each process's range starts, or nothing if no row passes `where`."""
        keys = select(*key).where(where)
        count = connection.execute(select(func.count()).select_from(keys.subquery())).scalar_one()
        if not count:
            return []
        starts = []
        for number in range(self.processes):
            first_key = keys.order_by(*key).offset(count * number // self.processes).limit(1)
            starts.append(tuple(connection.execute(first_key).one()))
        return starts


WHOLE = LogShare()
