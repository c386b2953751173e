"""One process's part of the log, where several read it between them."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, false, func, select, true, tuple_

from butfor.log.archive.files import File


class Share(NamedTuple):
    """Some of the archive's files, and a range of the database's rows. All the shares' snapshots must have the same
    files, and all must ask the same questions in the same order."""

    number: int = 0
    of: int = 1
    from_first: Callable[[Any], Any] = lambda value: value  # takes each share's value, and gives all the first one's

    def of_files(self, files: Sequence[File]) -> Sequence[File]:
        """A run of them with about its share of the rows."""
        total, ends = sum(file.rows for file in files), accumulate(file.rows for file in files)
        middles = ((file, end - file.rows / 2) for file, end in zip(files, ends, strict=True))
        return [file for file, middle in middles if middle * self.of // total == self.number]

    def of_rows(
        self, connection: Connection, key: Sequence[ColumnElement[int]], where: ColumnElement[bool]
    ) -> ColumnElement[bool]:
        """A range of an indexed key, with about its share of the rows that pass `where`."""
        starts = self.from_first(None if self.number else self._starts(connection, key, where))
        if not starts:
            return where if self.number == 0 else false()
        after = tuple_(*key) >= starts[self.number] if self.number else true()
        return and_(where, after, tuple_(*key) < starts[self.number + 1] if self.number + 1 < self.of else true())

    def _starts(
        self, connection: Connection, key: Sequence[ColumnElement[int]], where: ColumnElement[bool]
    ) -> list[tuple[int, ...]]:
        keys = select(*key).where(where)
        count = connection.execute(select(func.count()).select_from(keys.subquery())).scalar_one()
        firsts = (keys.order_by(*key).offset(count * n // self.of).limit(1) for n in range(self.of))
        return [tuple(connection.execute(each).one()) for each in firsts] if count else []


WHOLE = Share()
