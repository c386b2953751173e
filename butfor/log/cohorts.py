"""What lift and planning read of the log: who enrolled, what was sold, and who asked without enrolling."""

from collections.abc import Collection, Sequence
from itertools import chain

import polars as pl
from sqlalchemy import case, func, select

from butfor.database.rows import among
from butfor.log.duplicates import COLUMNS, are_duplicates, fingerprints
from butfor.log.outcomes import Cohort
from butfor.log.reader import LogReader
from butfor.log.views import dated, enrolments, events, of_types, recommendations, refunds, typed_as

_IDS_AT_ONCE = 50_000
_SALE = "user_id", "item_id", "timestamp", "value", "order_id"


def read_cohort(log: LogReader, name: str, enrolled_by: int) -> Cohort:
    """The people who had enrolled in this experiment by then, with their `context`."""
    query = select(*enrolments.c["user_id", "arm", "enrolled_at", "context"])
    enrolled = log.in_bulk(query.where(enrolments.c.experiment == name, enrolments.c.enrolled_at <= enrolled_by))
    return Cohort.of(pl.concat(enrolled), log.linked)


def read_cohort_as_if(log: LogReader, span: int, goal_events: Sequence[str], horizon: int) -> tuple[Cohort, int]:
    """With the log's last `span` and one horizon taken for an experiment, and the instant up to which it tells what
    they did. Before butfor has served for one horizon, a person's first event other than a goal or a refund stands in
    for their first request."""
    first = log.totals(select(func.min(recommendations.c.timestamp).label("first"))).item()
    visits = recommendations if first is not None and first + horizon < log.until else events
    where = [visits.c.timestamp <= log.until]
    if visits is events:
        where += ~typed_as(goal_events), func.coalesce(events.c.value, 0) >= 0
    last = log.totals(select(func.max(visits.c.timestamp).label("last")).where(*where)).item() or 0
    firsts = select(visits.c.user_id, func.min(visits.c.timestamp).label("enrolled_at"))
    arrivals = log.totals(firsts.where(*where, visits.c.timestamp >= last - span - horizon))
    return Cohort.of(arrivals.with_columns(arm=pl.lit("model")), log.linked), last if visits is events else log.until


def read_sales(log: LogReader, goal_events: Sequence[str], since: int) -> pl.DataFrame:
    """Goal events and refunds since then, with the earlier rows of their orders, and without duplicates: `user_id`
    as it was sent, `item_id`, `timestamp`, `value` and `order_id`."""
    kind, recent = of_types(goal_events) | refunds(), dated(since, log.until)
    needed = [name for name in COLUMNS if name != "event_id"] if log.has_several_origins else []
    rows = select(*events.c[tuple(dict.fromkeys([*_SALE, *needed]))]).where(kind)
    earlier = rows.where(events.c.timestamp < since)
    earlier = earlier.where(log.is_in(events.c.order_id, select(events.c.order_id).where(kind, recent), earlier))
    chunks, prints = [], []
    for chunk in chain(log.resolved_in_bulk(rows.where(recent)), map(log.resolved, log.frames(earlier))):
        chunks.append(chunk.with_columns(user_id="sent_id").select(_SALE))
        if needed:
            prints.append(fingerprints(chunk))
    sales = pl.concat(chunks)
    return _less_others_refunds(log, sales.filter(~are_duplicates(pl.concat(prints))) if prints else sales)


def _less_others_refunds(log: LogReader, sales: pl.DataFrame) -> pl.DataFrame:
    """The refund of an order that is no goal is no credit note, and lowers nothing."""
    is_refund = pl.col("value").fill_null(0) < 0
    unmatched = (
        sales.filter(is_refund).join(sales.filter(~is_refund), on="order_id", how="anti")["order_id"].drop_nulls()
    )
    named = among(log.connection, events.c.order_id, unmatched.to_list())
    others = log.totals(select(events.c.order_id).where(named, events.c.value > 0))
    return sales.filter(~pl.col("order_id").is_in(others["order_id"].implode()).fill_null(False))


def read_end_of_sales(log: LogReader, goal_events: Sequence[str]) -> int:
    """When the goal events end, or 0. The newest hundredth are passed over: a few may be trials, long after a file."""
    times = pl.concat(log.in_bulk(select(events.c.timestamp).where(of_types(goal_events)))).to_series()
    return int(times.sort(descending=True)[len(times) // 100]) if len(times) else 0


def read_requests_outside(
    log: LogReader, ids: pl.Series, name: str, period: tuple[int, int], placements: Collection[str]
) -> pl.DataFrame:
    """For each `user_id` of these that asked in this period and was not served by this experiment, and each `arm` that
    it met: when it `last` did so at one of these placements, if ever."""
    view = recommendations
    there = case((view.c.placement.in_(placements), view.c.timestamp)) if placements else view.c.timestamp
    query = select(view.c.user_id, view.c.arm, func.max(there).label("last"))
    query = query.where(view.c.timestamp.between(*period), view.c.experiment.is_distinct_from(name))
    chunks = (ids[start : start + _IDS_AT_ONCE].to_list() for start in range(0, max(len(ids), 1), _IDS_AT_ONCE))
    return pl.concat(log.totals(query.where(among(log.connection, view.c.user_id, chunk))) for chunk in chunks)
