"""Samples of the log, drawn at each source so that a large log is never held whole."""

from typing import Any, TypeVar

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Select, and_, case, func, select

from butfor.log.reader import LogReader
from butfor.log.rewards import unroll
from butfor.log.views import events, imported_impressions, imported_since, of_types, recommendations
from butfor.settings import Settings

ROWS = 20_000  # wanted in each sample
LISTS = 100_000  # read to find that many explored impressions
_LOTS = 2**31 - 1

Line = TypeVar("Line", ColumnElement[int], pl.Expr)
Drawn = tuple[pl.DataFrame, float]  # rows, and how many each stands for


class Samples:
    """Samples for the drift tests. Each is a frame of `user_id` and `item_id`. The training window ends at the
    watermark, and whatever came or was imported after it is recent."""

    def __init__(self, log: LogReader, settings: Settings, watermark: int) -> None:
        self._log, self._settings, self._watermark = log, settings, watermark
        self._start = watermark - settings.training_window
        self._strata = self._draw_imported()

    def exposure(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Control impressions, and uniform ones."""
        served, scale = self._served(recommendations.c.timestamp >= self._start, LISTS)
        control, uniform = (
            _mixed((served.filter(source=source), scale), *self._imported(source=source))
            for source in ("control", "uniform")
        )
        return control, uniform

    def visitors(self, *, recent: bool) -> pl.DataFrame:
        """The users behind impressions."""
        served = self._served(self._period(recommendations.c.timestamp, recent), ROWS)
        return _mixed(served, *self._imported(recent=recent))

    def choices(self, *, recent: bool) -> pl.DataFrame:
        """The items that users liked."""
        period = case(
            (events.c.batch_id.is_(None), self._period(events.c.timestamp, recent)),
            else_=imported_since(events, self._watermark) == recent,
        )
        liked = of_types(self._settings.reward_events), events.c.item_id.is_not(None)
        query = select(events.c.user_id, events.c.item_id).where(*liked, period)
        return _mixed(self._draw(query, events.c.event_id, ROWS), *self._imported(reward=1, recent=recent))

    def _period(self, time: ColumnElement[int], recent: bool) -> ColumnElement[bool]:
        return time > self._watermark if recent else time.between(self._start, self._watermark)

    def _served(self, where: ColumnElement[bool], wanted: int) -> Drawn:
        query = select(*recommendations.c["user_id", "eligible", "items"]).where(where)
        lists, scale = self._draw(query, recommendations.c.recommendation_id, wanted)
        return self._log.as_items(unroll(lists)), scale

    def _draw(self, query: Select[Any], key: ColumnElement[str], wanted: int) -> Drawn:
        scale = max(self._log.count(query) / wanted, 1)
        line = func.row_number(type_=BigInteger).over(order_by=key)
        rows = query.add_columns(line.label("line")).subquery()
        sample = select(*list(rows.c)[:-1]).where(_lot(rows.c.line) < int(_LOTS / scale))
        archived = (
            frame.filter(_lot(pl.int_range(1, pl.len() + 1)) < _LOTS / scale) for frame in self._log.archive.rows(query)
        )
        return self._log.resolved(pl.concat([*archived, *self._log.in_database(sample.order_by(rows.c.line))])), scale

    def _imported(self, **wanted: object) -> list[Drawn]:
        return [drawn for stratum, drawn in self._strata if wanted.items() <= stratum.items()]

    def _draw_imported(self) -> list[tuple[dict[str, Any], Drawn]]:
        """For each source, reward and period, in two passes over the table."""
        table = imported_impressions
        recent = imported_since(table, self._watermark).label("recent")
        rows = select(*table.c["user_id", "item_id", "batch_id", "line", "source", "reward"], recent).subquery()
        kinds = rows.c["source", "reward", "recent"]
        counted = self._log.totals(select(*kinds, func.count().label("rows"))).sort(kinds.keys()).rows()
        strata = [(dict(zip(kinds.keys(), kind, strict=True)), max(n / ROWS, 1)) for *kind, n in counted]
        if not strata:
            return []
        limit = case(
            *((and_(*(rows.c[k] == v for k, v in stratum.items())), int(_LOTS / scale)) for stratum, scale in strata)
        )
        sample = self._log.frame(select(rows).where(_lot(rows.c.line) < limit))
        sample = self._log.resolved(sample.sort("batch_id", "line"))
        return [(stratum, (sample.filter(**stratum), scale)) for stratum, scale in strata]


def _lot(line: Line) -> Line:
    """Multiplicative hashing, so that no rhythm in the rows' order shows through."""
    return line * 1_327_217_885 % _LOTS


def _mixed(*parts: Drawn) -> pl.DataFrame:
    """Several samples, thinned until each row stands for as many."""
    coarsest = max(scale for _, scale in parts)
    thinned = (rows.sample(fraction=scale / coarsest, seed=0) for rows, scale in parts)
    return pl.concat(rows.select("user_id", "item_id") for rows in thinned)
