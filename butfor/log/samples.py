"""Samples of the log for the drift tests, drawn at each source so that a large log is never held whole."""

from typing import NamedTuple, TypeVar

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, and_, case, func, select

from butfor.database.frames import AnySelect
from butfor.log.reader import LogReader
from butfor.log.rewards import unroll
from butfor.log.views import events, imported_impressions, imported_since, of_types, recommendations
from butfor.settings import Settings

ROWS = 20_000  # how many rows are wanted in each sample
LISTS = 100_000  # how many lists are read to find that many explored impressions

# A row draws one of _LOTS lots by multiplicative hashing of its number, so that no rhythm in the rows shows through.
_LOTS = 2**31 - 1
_LOT_MULTIPLIER = 1_327_217_885

RowNumber = TypeVar("RowNumber", ColumnElement[int], pl.Expr)


class _WeightedSample(NamedTuple):
    """Some rows that were drawn from the log."""

    rows: pl.DataFrame
    weight: float  # how many of the log's rows each stands for


class _Stratum(NamedTuple):
    """A kind of imported impression, which is sampled by itself."""

    source: str
    reward: int
    recent: bool  # whether it was imported after the watermark


class DriftSamples:
    """A source of samples of the log for the drift tests. Each sample is a frame of `user_id` and `item_id`.

    The training window ends at the instant `watermark`, and whatever came or was imported after that is recent. A
    sample mixes served and imported rows in the proportion that the log has them.
    """

    def __init__(self, log: LogReader, settings: Settings, watermark: int) -> None:
        self._log = log
        self._settings = settings
        self._watermark = watermark
        self._window_start = watermark - settings.training_window
        self._imported = self._draw_imported()

    def exposure(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return a sample of control impressions and one of uniform impressions, from the training window on.

        A uniform impression's item was drawn uniformly at random. A control impression's came from the usual ranking,
        or from a draw among too few items to count as uniform. Trials and draws from a shortlist are in neither sample.
        """
        served = self._draw_served(recommendations.c.timestamp >= self._window_start, LISTS)

        def from_source(source: str) -> pl.DataFrame:
            imported = [sample for stratum, sample in self._imported.items() if stratum.source == source]
            return _mixed(_WeightedSample(served.rows.filter(source=source), served.weight), *imported)

        return from_source("control"), from_source("uniform")

    def visitors(self, *, recent: bool) -> pl.DataFrame:
        """Return a sample of all impressions, to tell who visits.

        It is from after the training window if `recent` is true, and otherwise from within that window.
        """
        served = self._draw_served(self._is_in_period(recommendations.c.timestamp, recent=recent), ROWS)
        imported = [sample for stratum, sample in self._imported.items() if stratum.recent == recent]
        return _mixed(served, *imported)

    def choices(self, *, recent: bool) -> pl.DataFrame:
        """Return a sample of rewards, to tell what users like.

        It is from after the training window if `recent` is true, and otherwise from within that window. A reward is an
        event of a reward type on an item, or a rewarded imported impression.
        """
        is_in_period = case(
            (events.c.batch_id.is_(None), self._is_in_period(events.c.timestamp, recent=recent)),
            else_=imported_since(events, self._watermark) == recent,
        )
        query = select(events.c.user_id, events.c.item_id)
        query = query.where(of_types(self._settings.reward_events), events.c.item_id.is_not(None), is_in_period)
        imported = [
            sample for stratum, sample in self._imported.items() if stratum.reward == 1 and stratum.recent == recent
        ]
        return _mixed(self._draw(query, events.c.event_id, ROWS), *imported)

    def _is_in_period(self, time: ColumnElement[int], *, recent: bool) -> ColumnElement[bool]:
        return time > self._watermark if recent else time.between(self._window_start, self._watermark)

    def _draw_served(self, where: ColumnElement[bool], wanted_lists: int) -> _WeightedSample:
        """Draw about this many of the lists that pass `where`, and return their impressions."""
        query = select(*recommendations.c["user_id", "eligible", "items"]).where(where)
        lists = self._draw(query, recommendations.c.recommendation_id, wanted_lists)
        return _WeightedSample(self._log.as_items(unroll(lists.rows)), lists.weight)

    def _draw(self, query: AnySelect, key: ColumnElement[str], wanted: int) -> _WeightedSample:
        """Draw about `wanted` of a query's rows, resolved.

        Each source numbers its own rows: the database in the order of `key`, and the archive as they lie in its files.
        """
        weight = max(self._log.scan(query).count() / wanted, 1)

        is_drawn = _lot(pl.int_range(1, pl.len() + 1)) < _LOTS / weight
        from_archive = [frame.filter(is_drawn) for frame in self._log.archive.rows(query)]

        numbered = query.add_columns(func.row_number(type_=BigInteger).over(order_by=key).label("line")).subquery()
        drawn = select(*(numbered.c[column.name] for column in query.selected_columns))
        drawn = drawn.where(_lot(numbered.c.line) < int(_LOTS / weight)).order_by(numbered.c.line)
        from_database = self._log.scan(drawn).chunks_without_archive()
        return _WeightedSample(self._log.resolved(pl.concat([*from_archive, *from_database])), weight)

    def _draw_imported(self) -> dict[_Stratum, _WeightedSample]:
        """Draw about ROWS imported impressions of each stratum, in two passes over the table."""
        view = imported_impressions
        is_recent = imported_since(view, self._watermark).label("recent")
        rows = select(*view.c["user_id", "item_id", "batch_id", "line", "source", "reward"], is_recent).subquery()

        sizes = self._log.scan(select(*rows.c[_Stratum._fields], func.count().label("rows"))).totals()
        weights = {_Stratum(*kind): max(size / ROWS, 1) for *kind, size in sizes.sort(_Stratum._fields).rows()}
        if not weights:
            return {}

        lot_limits = []
        for stratum, weight in weights.items():
            is_in_stratum = and_(*(rows.c[name] == value for name, value in stratum._asdict().items()))
            lot_limits.append((is_in_stratum, int(_LOTS / weight)))
        drawn = self._log.scan(select(rows).where(_lot(rows.c.line) < case(*lot_limits))).collect()
        drawn = self._log.resolved(drawn.sort("batch_id", "line"))
        return {
            stratum: _WeightedSample(drawn.filter(**stratum._asdict()), weight) for stratum, weight in weights.items()
        }


def _lot(row_number: RowNumber) -> RowNumber:
    return row_number * _LOT_MULTIPLIER % _LOTS


def _mixed(*samples: _WeightedSample) -> pl.DataFrame:
    """Join several samples into one, thinning each until all rows have the same weight."""
    greatest_weight = max(sample.weight for sample in samples)
    thinned = (sample.rows.sample(fraction=sample.weight / greatest_weight, seed=0) for sample in samples)
    return pl.concat(rows.select("user_id", "item_id") for rows in thinned)
