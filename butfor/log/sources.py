"""The database and the archive, read as one log. A query here is on one table, through any views."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, takewhile
from operator import itemgetter
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, func, or_, true
from sqlalchemy.sql.util import ClauseAdapter

from butfor.database.frames import CHUNK_ROWS, Frames, Rows, read_frames, read_in_bulk
from butfor.database.rows import among
from butfor.log.archive.reading import Archive
from butfor.log.archive.translation import table_under, unwrapped
from butfor.log.bound import BoundConnection
from butfor.log.items import decoded
from butfor.log.merging import Piece, merged
from butfor.log.share import WHOLE, Share
from butfor.log.tables import BOUNDED, imported_impressions

_TOTALS: dict[str, Any] = {"count": pl.sum, "min": pl.min, "max": pl.max}  # how each aggregate's parts are joined


@dataclass(frozen=True)
class Sources(BoundConnection):
    """For this package's modules. `execute` asks the database alone, and these methods the archive too.

    Those that take `shared_since` then give only this reader's `share` of the rows. It is the instant from which most
    of them are dated.
    """

    share: Share = WHOLE

    @cached_property
    def archive(self) -> Archive:
        """Its part alone."""
        return Archive(self)

    def in_database(self, query: Rows, rows: int = CHUNK_ROWS) -> Frames:
        """The database's part alone, which can answer any SQL."""
        return map(decoded, read_frames(self.connection, query, {"until": self.until}, rows))

    def frames(self, query: Rows, shared_since: int | None = None) -> Frames:
        """In no order."""
        share, own = self._own(query, shared_since)
        return chain(self.archive.rows(query, share), self.in_database(own))

    def frame(self, query: Rows) -> pl.DataFrame:
        """As `frames`, all at once."""
        return pl.concat(self.frames(query))

    def in_bulk(self, query: Rows) -> Frames:
        """As `frames`, for one pass over much of the log. Nothing else may be read until the last frame."""
        yield from self.archive.rows(query)
        if postgres := self.connection.dialect.name == "postgresql":
            # It takes tables that it has not analysed yet for tiny, and would join them in quadratic time.
            self.connection.exec_driver_sql("SET LOCAL enable_nestloop = off; SET LOCAL work_mem = '64MB'")
        yield from read_in_bulk(self.connection, query, {"until": self.until})
        if postgres:
            self.connection.exec_driver_sql("SET LOCAL enable_nestloop = DEFAULT; SET LOCAL work_mem = DEFAULT")

    def in_order(
        self, query: Rows, *key: ColumnElement[Any], rows: int = CHUNK_ROWS, shared_since: int | None = None
    ) -> Frames:
        """By a unique key, which starts with one of the BOUNDED columns."""
        share, own = self._own(query, shared_since)
        if not self.archive.files_for(query):
            return self.in_database(own.order_by(*key), rows)
        labelled = {f"key_{n}": column.label(f"key_{n}") for n, column in enumerate(key)}
        names, bounded = list(labelled), list(takewhile(BOUNDED.__contains__, (unwrapped(each).name for each in key)))

        def recent() -> Iterator[Piece]:
            for frame in self.in_database(own.add_columns(*labelled.values()).order_by(*key), rows):
                yield frame.select(names[: len(bounded)]).row(0) if frame.height else (), frame

        archived = self.archive.pieces(query.add_columns(*labelled.values()), share, bounded)
        frames = merged(heapq.merge(archived, recent(), key=itemgetter(0)), names)
        return (part for each in frames for part in list(each.drop(names).iter_slices(rows)) or [each.drop(names)])

    def totals(self, query: Rows) -> pl.DataFrame:
        """A query's counts, least and greatest values, for each distinct row of its other columns."""
        aggregates = {name: getattr(unwrapped(each), "name", "") for name, each in query.selected_columns.items()}
        keys = [name for name, function in aggregates.items() if function not in _TOTALS]
        joins = [_TOTALS[function](name) for name, function in aggregates.items() if function in _TOTALS]
        totals = pl.concat(self.in_database(query.group_by(*(query.selected_columns[name] for name in keys))))
        for more in self.archive.totals(query, keys):
            both = pl.concat([totals, more])
            totals = (both.group_by(keys).agg(joins) if keys else both.select(joins)).select(totals.columns)
        return totals

    def count(self, query: Rows) -> int:
        """How many rows it has."""
        return int(self.totals(query.with_only_columns(func.count().label("rows"), maintain_column_froms=True)).item())

    def has_any(self, query: Rows) -> bool:
        """Whether it has a row."""
        return any(map(len, chain(self.in_database(query.limit(1)), self.archive.rows(query))))

    def is_in(self, column: ColumnElement[str], subquery: Rows, asked: Rows) -> ColumnElement[bool]:
        """`column.in_(subquery)`, where both are on the log, for the query that is `asked`."""
        if not (self.archive.files_for(subquery) or self.archive.files_for(asked)):
            return column.in_(subquery.correlate(None))
        return among(self.connection, column, self.totals(subquery).to_series().drop_nulls().to_list())

    def _own(self, query: Rows, since: int | None) -> tuple[Share, Rows]:
        """The share, and the query for its part of the database."""
        if since is None or self.share.of == 1:
            return WHOLE, query
        table, view = table_under(query), query.get_final_froms()[0]
        if table is imported_impressions:
            ranges = [self.share.of_rows(self.connection, list(table.primary_key), true())]
        else:
            time = table.c.timestamp
            ranges = [self.share.of_rows(self.connection, [time], side) for side in (time < since, time >= since)]
        return self.share, query.where(ClauseAdapter(view).traverse(or_(*ranges)))
