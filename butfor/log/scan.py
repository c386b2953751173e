"""One query on the log, answered by the database and the archive together.

A query is written once, in SQL, on the views of `views.py`. The database runs it, and `archive/translation.py` turns it
into Polars for the archive's files.

The alternative is one lazy Polars scan of both sources, with the rules in Polars. But then the database can aggregate
nothing, since it no longer knows which rows count. `python -m benchmarks.log_reading` measures that at its best, on
300,000 events, in CPU time against this module's:

- Counting by item in the database takes 2.0 (SQLite) to 2.3 (Postgres) times as long, and over 30 MB instead of 1 to 4.
- Finding the newest event there takes 70 to 90 times as long, since no index can answer it.
- Reading training's events or lift's sales there takes 0.83 to 0.94 times as long, and a few orders no longer.
- Reading a local archive takes a third as long or less: 40 ms instead of 110 for training's events.

The service repeats its counts for as long as it runs, and a log need not have an archive. So the rules stay in SQL.
"""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from operator import attrgetter
from typing import Any, Self

import polars as pl
from sqlalchemy import ColumnElement, func, or_, true
from sqlalchemy.sql.util import ClauseAdapter

from butfor.database.frames import CHUNK_ROWS, AnySelect, Frames, read_frames, read_in_bulk
from butfor.database.rows import among
from butfor.log.archive.reading import Archive
from butfor.log.bound import BoundConnection
from butfor.log.items import with_items_decoded
from butfor.log.merging import Piece, merged
from butfor.log.queries import source_of, table_under, unwrapped
from butfor.log.share import WHOLE, LogShare
from butfor.log.tables import BOUNDED, imported_impressions

# For each aggregate function of SQL, how its results from several sources are combined.
_COMBINERS: dict[str, Any] = {"count": pl.sum, "min": pl.min, "max": pl.max}

# Postgres takes tables that it has not analysed yet for tiny, and would join them in quadratic time.
_PLAN_FOR_BULK = "SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '64MB'"
_PLAN_AS_USUAL = "SET LOCAL enable_nestloop = DEFAULT; SET LOCAL work_mem = DEFAULT"


@dataclass(frozen=True)
class Scan:
    """The rows of one query in the database and the archive, as `LogSources.scan` gives them.

    A method that yields frames yields at least one, which may be empty. One that is given `shared_since` yields only
    this process's `share` of the rows. That argument is the instant from which most of the rows are dated.
    """

    log: BoundConnection
    archive: Archive
    query: AnySelect
    share: LogShare

    def chunks(self, *, shared_since: int | None = None) -> Frames:
        """Yield the rows a frame at a time, in no order.

        With `shared_since`, several processes divide the rows, and only this one's are yielded. It is the instant from
        which most of the rows are dated.
        """
        share, database_query = self._divided(shared_since)
        return chain(self.archive.rows(self.query, share), self._from_database(database_query))

    def collect(self) -> pl.DataFrame:
        """Return all the rows in one frame, in no order."""
        return pl.concat(self.chunks())

    def in_bulk(self) -> Frames:
        """Yield the rows a frame at a time, in no order, by the quickest way to pass over much of the log.

        The connection can do nothing else until the last frame has been read. The query must not select `items`, and
        its parameters must be plain values.
        """
        yield from self.archive.rows(self.query)
        connection = self.log.connection
        is_postgres = connection.dialect.name == "postgresql"
        if is_postgres:
            connection.exec_driver_sql(_PLAN_FOR_BULK)
        yield from read_in_bulk(connection, self.query, {"until": self.log.until})
        if is_postgres:
            connection.exec_driver_sql(_PLAN_AS_USUAL)

    def in_order(self, *key: ColumnElement[Any], rows: int = CHUNK_ROWS, shared_since: int | None = None) -> Frames:
        """Yield the rows in the order of a unique key, in frames of at most `rows` rows.

        For a table that can be archived, the key must start with one of the BOUNDED columns, whose ranges are known for
        each file. With `shared_since`, several processes divide the rows, and only this one's are yielded. It is the
        instant from which most of the rows are dated.
        """
        share, database_query = self._divided(shared_since)
        if not self.archive.files_for(self.query):
            return self._from_database(database_query.order_by(*key), rows)

        key_columns = [column.label(f"key_{place}") for place, column in enumerate(key)]
        key_names = [column.name for column in key_columns]
        bounded = list(takewhile(BOUNDED.__contains__, (unwrapped(column).name for column in key)))
        archived = self.archive.pieces(self.query.add_columns(*key_columns), share, order=bounded)
        recent = self._database_pieces(
            database_query.add_columns(*key_columns).order_by(*key), bound_names=key_names[: len(bounded)], rows=rows
        )
        pieces = heapq.merge(archived, recent, key=attrgetter("bound"))
        return _sliced((frame.drop(key_names) for frame in merged(pieces, key_names)), rows)

    def totals(self) -> pl.DataFrame:
        """Return the query's `count`, `min` and `max` columns for each distinct row of its other columns.

        The database and the archive each group their own rows, so only the totals are sent. A query with no aggregate
        gives its distinct rows.
        """
        group_names = []
        combiners = []
        for name, column in self.query.selected_columns.items():
            function = getattr(unwrapped(column), "name", "")
            if function in _COMBINERS:
                combiners.append(_COMBINERS[function](name))
            else:
                group_names.append(name)

        grouped = self.query.group_by(*(self.query.selected_columns[name] for name in group_names))
        totals = pl.concat(self._from_database(grouped))
        for archived in self.archive.totals(self.query, group_names):
            both = pl.concat([totals, archived])
            combined = both.group_by(group_names).agg(combiners) if group_names else both.select(combiners)
            totals = combined.select(totals.columns)
        return totals

    def count(self) -> int:
        """Return the number of rows."""
        counting = self.query.with_only_columns(func.count().label("rows"), maintain_column_froms=True)
        return int(replace(self, query=counting).totals().item())

    def exists(self) -> bool:
        """Return whether there is any row, reading no further than the first."""
        frames = chain(self._from_database(self.query.limit(1)), self.archive.rows(self.query))
        return any(frame.height for frame in frames)

    def where_in(self, column: ColumnElement[str], values: "Scan") -> Self:
        """Return a scan of only the rows whose `column` is among the values of another scan, which has one column."""
        if self.archive.files_for(values.query) or self.archive.files_for(self.query):
            members = values.totals().to_series().drop_nulls().to_list()
            is_member = among(self.log.connection, column, members)
        else:
            is_member = column.in_(values.query.correlate(None))
        return replace(self, query=self.query.where(is_member))

    def chunks_without_archive(self) -> Frames:
        """Yield only the rows that are still in the database, for a caller that reads the archive by itself.

        The query may use any SQL, such as an order or a window function.
        """
        return self._from_database(self.query)

    def _from_database(self, query: AnySelect, rows: int = CHUNK_ROWS) -> Frames:
        frames = read_frames(self.log.connection, query, {"until": self.log.until}, rows=rows)
        return map(with_items_decoded, frames)

    def _database_pieces(self, ordered_query: AnySelect, bound_names: Sequence[str], rows: int) -> Iterator[Piece]:
        """Yield the database's rows for merging. They are in order, so each frame's first row is its bound."""
        for frame in self._from_database(ordered_query, rows):
            bound = frame.select(bound_names).row(0) if frame.height else ()
            yield Piece(bound, frame)

    def _divided(self, shared_since: int | None) -> tuple[LogShare, AnySelect]:
        """Return this process's share of the archive, and the query for its share of the database."""
        if shared_since is None or self.share.processes == 1:
            return WHOLE, self.query
        connection = self.log.connection
        table = table_under(self.query)
        if table is imported_impressions:
            ranges = [self.share.of_rows(connection, list(table.primary_key), true())]
        else:
            time = table.c.timestamp
            periods = time < shared_since, time >= shared_since
            ranges = [self.share.of_rows(connection, [time], period) for period in periods]
        view = source_of(self.query)
        return self.share, self.query.where(ClauseAdapter(view).traverse(or_(*ranges)))


def _sliced(frames: Frames, rows: int) -> Frames:
    """Cut frames into ones of at most `rows` rows. An empty frame is passed on."""
    for frame in frames:
        if frame.is_empty():
            yield frame
        else:
            yield from frame.iter_slices(rows)
