"""What lift and planning read of the log: who enrolled, what was sold, and who asked without enrolling."""

from collections.abc import Collection, Sequence

import polars as pl
from sqlalchemy import func, literal, select, true, union_all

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
    first = log.execute(select(func.min(recommendations.c.timestamp))).scalar()
    visits = recommendations if first is not None and first + horizon < log.until else events
    where = [visits.c.timestamp <= log.until]
    if visits is events:
        where += ~typed_as(goal_events), func.coalesce(events.c.value, 0) >= 0
    last = log.execute(select(func.max(visits.c.timestamp)).where(*where)).scalar() or 0
    arrivals = (
        select(visits.c.user_id, literal("model").label("arm"), func.min(visits.c.timestamp).label("enrolled_at"))
        .where(*where, visits.c.timestamp >= last - span - horizon)
        .group_by(visits.c.user_id)
    )
    return Cohort.of(log.frame(arrivals), log.linked), last if visits is events else log.until


def read_sales(log: LogReader, goal_events: Sequence[str], since: int) -> pl.DataFrame:
    """Goal events and refunds since then, with the earlier rows of their orders, and without duplicates: `user_id`
    as it was sent, `item_id`, `timestamp`, `value` and `order_id`."""
    kind, recent = of_types(goal_events) | refunds(), dated(since, log.until)
    needed = [name for name in COLUMNS if name != "event_id"] if log.has_several_origins else []
    rows = select(*events.c[tuple(dict.fromkeys([*_SALE, *needed]))]).where(kind)
    of_recent_orders = events.c.order_id.in_(select(events.c.order_id).where(kind, recent).correlate(None))
    chunks, prints = [], []
    query = union_all(rows.where(recent), rows.where(events.c.timestamp < since, of_recent_orders))
    for chunk in log.resolved_in_bulk(query):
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
    others = log.frame(select(events.c.order_id).where(named, events.c.value > 0).distinct())
    return sales.filter(~pl.col("order_id").is_in(others["order_id"].implode()).fill_null(False))


def read_end_of_sales(log: LogReader, goal_events: Sequence[str]) -> int:
    """When the goal events end, or 0. The newest hundredth are passed over: a few may be trials, long after a file."""
    times = select(events.c.timestamp).where(of_types(goal_events))
    count = log.execute(select(func.count()).select_from(times.subquery())).scalar_one()
    return int(log.execute(times.order_by(events.c.timestamp.desc()).offset(count // 100).limit(1)).scalar() or 0)


def read_requests_outside(
    log: LogReader, ids: pl.Series, name: str, period: tuple[int, int], placements: Collection[str]
) -> pl.DataFrame:
    """For each `user_id` of these that asked in this period and was not served by this experiment, and each `arm` that
    it met: when it `last` did so at one of these placements, if ever."""
    view = recommendations
    last = func.max(view.c.timestamp).filter(view.c.placement.in_(placements) if placements else true()).label("last")
    query = select(view.c.user_id, view.c.arm, last).group_by(view.c.user_id, view.c.arm)
    query = query.where(view.c.timestamp.between(*period), view.c.experiment.is_distinct_from(name))
    chunks = (ids[start : start + _IDS_AT_ONCE].to_list() for start in range(0, max(len(ids), 1), _IDS_AT_ONCE))
    return pl.concat(log.frame(query.where(among(log.connection, view.c.user_id, chunk))) for chunk in chunks)
