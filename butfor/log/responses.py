"""What people did about logged lists: the events that could reward them, and whether they reached the screen.

The lists come in chunks, in order of time. The database is asked about each chunk, by its indexes. The archive has
none, so it is read once, alongside.
"""

from collections.abc import Iterator
from functools import cached_property

import polars as pl
from sqlalchemy import ColumnElement, select

from butfor.database.frames import is_in_sorted, schema_of
from butfor.database.rows import among
from butfor.log.duplicates import COLUMNS, are_duplicates, fingerprints
from butfor.log.history import CLOCK_SLACK
from butfor.log.merging import Piece
from butfor.log.resolver import Resolver
from butfor.log.views import dated, events, of_types, typed_as
from butfor.settings import RewardRule
from butfor.times import FOREVER, NEVER

_COLUMNS = "recommendation_id", "user_id", "item_id", "timestamp", "received_at", "order_id", "event_id"
_NAMED, _TIME = pl.col("recommendation_id"), pl.col("timestamp")


class Responses:
    """For one pass over the lists. An event that names a list arrives after it, however a browser's clock dates it."""

    def __init__(self, log: Resolver, rule: RewardRule, first: int) -> None:
        """`first` is the time of the first list."""
        self._log, self._rule = log, rule
        self._rewarding = select(*events.c[_COLUMNS]).where(of_types(rule.events))
        self._naming_any = events.c.recommendation_id.is_not(None) & (events.c.received_at >= first - CLOCK_SLACK)
        self._held = schema_of(self._rewarding).to_frame()  # of the archive's events, those that may yet matter
        self._unread, self._read_until = self._from_archive(first), NEVER
        self._archive_ends = log.archive.latest()

    def rendered(self, lists: pl.DataFrame) -> pl.Expr:
        """Whether each counts as having reached the screen."""
        if not self._rule.require_rendered:
            return pl.lit(True)
        query = select(events.c.recommendation_id).where(typed_as(["rendered"]), self._naming(lists))
        recent = pl.concat(self._log.in_database(query)).to_series()
        return _NAMED.is_in(recent.implode()) | is_in_sorted(_NAMED.hash(), self._archived_renders)

    def near(self, lists: pl.DataFrame) -> pl.DataFrame:
        """The events that could reward one of these lists, resolved and without duplicates."""
        first, closes = lists.select(_TIME.min(), closes=(_TIME + pl.col("window")).max()).fill_null(0).row(0)
        ids, parts = self._log.ids_of(lists["user_id"]), [self._archived(first, closes)]
        if lists.height and closes <= self._archive_ends:
            parts.append(self._late)
        else:
            theirs = among(self._log.connection, events.c.user_id, ids.to_list())
            for where in self._naming(lists), events.c.recommendation_id.is_(None) & theirs & dated(first, closes):
                parts += self._log.in_database(self._rewarding.where(where))
        unnamed = _NAMED.is_null() & pl.col("user_id").is_in(ids.implode()) & (first <= _TIME)
        near = (
            pl.concat(parts)
            .filter(closes >= _TIME)
            .filter(_NAMED.is_in(lists["recommendation_id"].implode()) | unnamed)
        )
        return self._log.resolved(self._less_repeated_lines(near))

    def _naming(self, lists: pl.DataFrame) -> ColumnElement[bool]:
        return among(self._log.connection, events.c.recommendation_id, lists["recommendation_id"].to_list())

    def _from_archive(self, first: int) -> Iterator[Piece]:
        query = self._rewarding.where(self._naming_any | (events.c.timestamp >= first))
        return self._log.archive.pieces(query, order=["earliest"])

    def _archived(self, first: int, closes: int) -> pl.DataFrame:
        parts = [
            self._held.filter(
                (first <= _TIME) | (_NAMED.is_not_null() & (pl.col("received_at") >= first - CLOCK_SLACK))
            )
        ]
        while self._read_until <= closes:
            (self._read_until,), rows = next(self._unread, ((FOREVER,), self._held.clear()))
            parts.append(rows)
        self._held = pl.concat(parts)
        return self._held

    @cached_property
    def _late(self) -> pl.DataFrame:
        """The few of the archive's days that the database has."""
        return pl.concat(self._log.in_database(self._rewarding.where(events.c.timestamp <= self._archive_ends)))

    @cached_property
    def _archived_renders(self) -> pl.Series:
        """Hashes of the lists' ids, in order."""
        frames = self._log.archive.rows(
            select(events.c.recommendation_id).where(typed_as(["rendered"]), self._naming_any)
        )
        return pl.concat([pl.Series(dtype=pl.UInt64), *(each.to_series().hash() for each in frames)]).sort()

    def _less_repeated_lines(self, near: pl.DataFrame) -> pl.DataFrame:
        """Only an order's line can be repeated with another time, and so reward another list."""
        if not ((orders := near["order_id"].drop_nulls().unique().to_list()) and self._log.has_several_origins):
            return near
        if self._archive_ends > NEVER:
            return near.filter(~pl.col("event_id").hash().is_in(self._all_repeated_lines.implode()))
        of_orders = among(self._log.connection, events.c.order_id, orders) & events.c.item_id.is_not(None)
        lines = self._log.as_items(self._log.frame(select(*events.c[COLUMNS]).where(of_orders)))
        return near.join(lines.filter(are_duplicates(fingerprints(lines))), on="event_id", how="anti")

    @cached_property
    def _all_repeated_lines(self) -> pl.Series:
        """An order's lines may be in any of the files."""
        lines = events.c.order_id.is_not(None), events.c.item_id.is_not(None), of_types(self._rule.events)
        return self._log.duplicates(*lines)["key"]
