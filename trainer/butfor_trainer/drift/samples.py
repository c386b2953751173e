"""Samples of the log, drawn by the database so that a large log is never read whole."""

from typing import Any

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Connection, Select, Table, cast, func, select

from butfor.settings import Settings
from butfor.storage.batches import visible
from butfor.storage.frames import read_frame
from butfor.storage.impressions import unroll
from butfor.storage.log import counted_events
from butfor.storage.schema import batches, events, imported_impressions, recommendations

ROWS = 20_000  # wanted in each sample
LISTS = 100_000  # read to find that many explored impressions


class Samples:
    """Each is a frame of `user_id`, and of `item_id` where that applies. The training window ends
    at the watermark, and whatever came or was imported after it is recent."""

    def __init__(self, connection: Connection, settings: Settings, watermark: int) -> None:
        self._connection, self._settings, self._watermark = connection, settings, watermark
        self._start = watermark - settings.training_window

    def exposure(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Control impressions, and uniform ones."""
        table = recommendations
        query = select(*table.c["user_id", "eligible", "items"]).where(
            table.c.timestamp >= self._start
        )
        lists, scale = self._draw(query, table, LISTS)
        served = unroll(lists)
        control, uniform = (
            _mixed(
                (served.filter(source=source).select("user_id", "item_id"), scale),
                self._imported(imported_impressions.c.source == source),
            )
            for source in ("control", "uniform")
        )
        return control, uniform

    def visitors(self, *, recent: bool) -> pl.DataFrame:
        """The users behind impressions."""
        table = recommendations
        query = select(*table.c["user_id", "eligible", "items"]).where(
            self._period(table.c.timestamp, recent)
        )
        lists, scale = self._draw(query, table, ROWS)
        served = unroll(lists).select("user_id", "item_id")
        return _mixed(
            (served, scale), self._imported(self._import_period(imported_impressions, recent))
        )

    def choices(self, *, recent: bool) -> pl.DataFrame:
        """The items that users liked."""
        period = self._import_period(events, recent) | (
            events.c.batch_id.is_(None) & self._period(events.c.timestamp, recent)
        )
        query = select(events.c.user_id, events.c.item_id).where(
            counted_events(self._settings.reward_events), events.c.item_id.is_not(None), period
        )
        rewarded = imported_impressions.c.reward == 1
        return _mixed(
            self._draw(query, events, ROWS),
            self._imported(rewarded, self._import_period(imported_impressions, recent)),
        )

    def _period(self, time: ColumnElement[int], recent: bool) -> ColumnElement[bool]:
        return time > self._watermark if recent else time.between(self._start, self._watermark)

    def _import_period(self, table: Table, recent: bool) -> ColumnElement[bool]:
        after = batches.c.published_at > self._watermark
        return table.c.batch_id.in_(select(batches.c.id).where(after if recent else ~after))

    def _imported(self, *where: ColumnElement[bool]) -> tuple[pl.DataFrame, float]:
        table = imported_impressions
        return self._draw(
            select(table.c.user_id, table.c.item_id).where(visible(table), *where), table, ROWS
        )

    def _draw(self, query: Select[Any], table: Table, wanted: int) -> tuple[pl.DataFrame, float]:
        """About that many rows, and how many each stands for."""
        total = self._connection.scalar(select(func.count()).select_from(query.subquery())) or 0
        scale = max(total / wanted, 1)
        line = (
            table.c.line
            if "line" in table.c
            else func.row_number().over(order_by=list(table.primary_key))
        )
        rows = query.add_columns(cast(line, BigInteger).label("line")).subquery()
        # Multiplicative hashing, so that no rhythm in the rows' order shows through.
        drawn = rows.c.line * 2_654_435_761 % 2**32 < int(2**32 / scale)
        sample = select(*list(rows.c)[:-1]).where(drawn).order_by(rows.c.line)
        return read_frame(self._connection, sample), scale


def _mixed(*parts: tuple[pl.DataFrame, float]) -> pl.DataFrame:
    """Samples of several tables, thinned until each row stands for as many."""
    coarsest = max(scale for _, scale in parts)
    return pl.concat(rows.sample(fraction=scale / coarsest, seed=0) for rows, scale in parts)
