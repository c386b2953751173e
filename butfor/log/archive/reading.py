"""Answering a query from the archive's files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import polars as pl
from sqlalchemy import Table, and_, func, select, true

from butfor.database.frames import Rows, schema_of
from butfor.errors import ButforError
from butfor.log.archive.bounds import may_meet
from butfor.log.archive.files import File, published
from butfor.log.archive.removals import Removals
from butfor.log.archive.store import ArchiveStore
from butfor.log.archive.translation import conditions_of, table_under, translated
from butfor.log.bound import BoundConnection
from butfor.log.share import WHOLE, Share
from butfor.log.tables import archive_files, events
from butfor.times import NEVER

_ROWS_AT_ONCE = 20_000  # small files are taken together up to this, as each step on a frame has a fixed cost


class Archive:
    """The files of one snapshot. Each method yields nothing if no file bears on the query."""

    def __init__(self, log: BoundConnection) -> None:
        self._log, self._connection = log, log.connection

    def rows(self, query: Rows, share: Share = WHOLE) -> Iterator[pl.DataFrame]:
        """In no order."""
        return (rows for _, rows in self.pieces(query, share))

    def pieces(
        self, query: Rows, share: Share = WHOLE, order: Sequence[str] = ()
    ) -> Iterator[tuple[tuple[int, ...], pl.DataFrame]]:
        """Frames, each after a bound on these members of `File.least`, which neither it nor a later one goes below."""

        def least(file: File) -> tuple[int, ...]:
            return tuple(file.least[name] for name in order)

        for first, rows, columns in self._matching(query, share.of_files(sorted(self.files_for(query), key=least))):
            yield least(first), rows.select(**columns).cast(_types(query)).collect()

    def totals(self, query: Rows, keys: Sequence[str]) -> Iterator[pl.DataFrame]:
        """A query's aggregates by these of its columns, over some files at a time."""
        for _, rows, columns in self._matching(query, self.files_for(query)):
            by = [columns[name].alias(name) for name in keys]
            aggregates = {name: each for name, each in columns.items() if name not in keys}
            totals = rows.group_by(by).agg(**aggregates) if by else rows.select(**aggregates)
            yield totals.select(*columns).cast(_types(query)).collect()

    def latest(self) -> int:
        """The time of its latest event, or NEVER."""
        of_events = archive_files.c.published, archive_files.c.kind == events.name
        found = self._connection.scalar(select(func.max(archive_files.c.greatest_timestamp)).where(*of_events))
        return NEVER if found is None else int(found)

    def files_for(self, query: Rows) -> list[File]:
        """Those that may have some of its rows."""
        if not (self._has_files and isinstance(table := table_under(query), Table)):
            return []
        return published(self._connection, table, *(may_meet(each, self._log) for each in conditions_of(query)))

    def _matching(self, query: Rows, files: Sequence[File]) -> Iterator[tuple[File, pl.LazyFrame, dict[str, pl.Expr]]]:
        """For some of the files at a time: the first, their rows that pass the query, and its columns."""
        if not files:
            return
        removed = self._removals.in_table(self._connection, table_under(query))
        where = translated(and_(true(), *conditions_of(query), true() if removed is None else ~removed), self._log)
        columns = {name: translated(column, self._log) for name, column in query.selected_columns.items()}
        needed = {"timestamp"}.union(*(each.meta.root_names() for each in (where, *columns.values())))
        for some in _together(files):
            if frames := [rows for file in some if (rows := self._read(file, sorted(needed))) is not None]:
                yield some[0], pl.concat(frames, rechunk=True).lazy().filter(where), columns

    def _read(self, file: File, columns: Sequence[str]) -> pl.DataFrame | None:
        """None if it has been deleted since the snapshot, with every row in it."""
        try:
            return self._store.read(file.path, columns)
        except ButforError:
            with self._connection.engine.connect() as today:
                if not today.scalar(select(archive_files.c.published).filter_by(id=file.id)):
                    return None
        return self._store.read(file.path, columns)  # a remote one may have been replaced in the middle

    @cached_property
    def _has_files(self) -> bool:
        return self._connection.scalar(select(archive_files.c.id).limit(1)) is not None

    @cached_property
    def _removals(self) -> Removals:
        return Removals.read(self._connection)

    @cached_property
    def _store(self) -> ArchiveStore:
        return ArchiveStore(self._connection)


def _types(query: Rows) -> pl.Schema:
    return pl.Schema({name: kind for name, kind in schema_of(query).items() if name != "items"})


def _together(files: Iterable[File]) -> Iterator[list[File]]:
    some, rows = list[File](), 0
    for file in files:
        some.append(file)
        if (rows := rows + file.rows) >= _ROWS_AT_ONCE:
            yield some
            some, rows = [], 0
    if some:
        yield some
