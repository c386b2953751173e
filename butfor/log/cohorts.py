"""What lift and planning read of the log: who enrolled, what was sold, and who asked without enrolling."""

from collections.abc import Collection, Sequence
from itertools import chain

import polars as pl
from sqlalchemy import case, func, select

from butfor.database.rows import among
from butfor.log.duplicates.in_frames import DUPLICATE_COLUMNS, are_duplicates, fingerprints_of
from butfor.log.outcomes import Cohort
from butfor.log.reader import LogReader
from butfor.log.views import dated, enrolments, events, no_refunds, of_types, recommendations, refunds, typed_as

_IDS_AT_ONCE = 50_000
_SALE_COLUMNS = "user_id", "item_id", "timestamp", "value", "order_id"


def read_cohort(log: LogReader, name: str, enrolled_by: int) -> Cohort:
    """Return the people who had enrolled in the named experiment by an instant, each with their request's `context`."""
    query = select(*enrolments.c["user_id", "arm", "enrolled_at", "context"])
    query = query.where(enrolments.c.experiment == name, enrolments.c.enrolled_at <= enrolled_by)
    return Cohort.of(pl.concat(log.scan(query).in_bulk()), log.linked)


def read_cohort_as_if(log: LogReader, span: int, goal_events: Sequence[str], horizon: int) -> tuple[Cohort, int]:
    """Return the people who would have enrolled, had the log's last `span` plus one `horizon` been an experiment.

    `horizon` is how long each person's outcome is followed. Each person enrols in arm `model` at their first request of
    that period. The second result is the instant up to which the log tells what they did. Until butfor has served for
    one horizon, a person's first event other than a goal or a refund stands in for their first request. Both durations
    are in microseconds.
    """
    first_served_at = log.scan(select(func.min(recommendations.c.timestamp).label("first"))).totals().item()
    has_served_enough = first_served_at is not None and first_served_at + horizon < log.until
    visits = recommendations if has_served_enough else events
    is_visit = [visits.c.timestamp <= log.until]
    if not has_served_enough:
        is_visit += [~typed_as(goal_events), no_refunds()]

    last_visit_at = log.scan(select(func.max(visits.c.timestamp).label("last")).where(*is_visit)).totals().item() or 0
    first_visits = select(visits.c.user_id, func.min(visits.c.timestamp).label("enrolled_at"))
    first_visits = first_visits.where(*is_visit, visits.c.timestamp >= last_visit_at - span - horizon)
    enrolled = log.scan(first_visits).totals().with_columns(arm=pl.lit("model"))
    known_until = log.until if has_served_enough else last_visit_at
    return Cohort.of(enrolled, log.linked), known_until


def read_sales(log: LogReader, goal_events: Sequence[str], since: int) -> pl.DataFrame:
    """Return the goal events and refunds from `since` on, with the earlier rows of their orders, less duplicates.

    The frame has `user_id` as it was sent, `item_id`, `timestamp`, `value` and `order_id`.
    """
    is_sale = of_types(goal_events) | refunds()
    is_recent = dated(since, log.until)
    columns = list(_SALE_COLUMNS)
    if log.has_several_origins:
        columns += [name for name in DUPLICATE_COLUMNS if name not in (*_SALE_COLUMNS, "event_id")]
    query = select(*events.c[tuple(columns)]).where(is_sale)

    recent = log.scan(query.where(is_recent))
    recent_orders = log.scan(select(events.c.order_id).where(is_sale, is_recent))
    earlier = log.scan(query.where(events.c.timestamp < since)).where_in(events.c.order_id, recent_orders)

    parts = []
    fingerprints = []
    for chunk in chain(log.resolved_in_bulk(recent), map(log.resolved, earlier.chunks())):
        parts.append(chunk.with_columns(user_id="sent_id").select(_SALE_COLUMNS))
        if log.has_several_origins:
            fingerprints.append(fingerprints_of(chunk))
    sales = pl.concat(parts)
    if fingerprints:
        sales = sales.filter(~are_duplicates(pl.concat(fingerprints)))
    return _without_refunds_of_other_orders(log, sales)


def _without_refunds_of_other_orders(log: LogReader, sales: pl.DataFrame) -> pl.DataFrame:
    """Drop the refunds of orders that are in the log but are no goal. They are no credit notes, and lower nothing."""
    is_refund = pl.col("value").fill_null(0) < 0
    unmatched_refunds = sales.filter(is_refund).join(sales.filter(~is_refund), on="order_id", how="anti")
    is_unmatched = among(log.connection, events.c.order_id, unmatched_refunds["order_id"].drop_nulls().to_list())
    other_orders = log.scan(select(events.c.order_id).where(is_unmatched, events.c.value > 0)).totals()["order_id"]
    return sales.filter(~pl.col("order_id").is_in(other_orders.implode()).fill_null(False))


def read_end_of_sales(log: LogReader, goal_events: Sequence[str]) -> int:
    """Return the instant at which the log's goal events end, or 0 if it has none.

    The newest hundredth of them are passed over, since a few may be tests that were sent long after an imported file.
    """
    times = pl.concat(log.scan(select(events.c.timestamp).where(of_types(goal_events))).in_bulk()).to_series()
    if times.is_empty():
        return 0
    return int(times.sort(descending=True)[len(times) // 100])


def read_requests_outside(
    log: LogReader, ids: pl.Series, name: str, period: tuple[int, int], placements: Collection[str]
) -> pl.DataFrame:
    """Summarise the lists that these ids got in a period, other than those that the named experiment served.

    There is a row for each `user_id` and `arm`. `last` is the time of the id's latest such list in that arm at one of
    the `placements`, or at any placement if none is given, and is null if the id had none there. The period includes
    both of its ends.
    """
    view = recommendations
    time_there = case((view.c.placement.in_(placements), view.c.timestamp)) if placements else view.c.timestamp
    query = select(view.c.user_id, view.c.arm, func.max(time_there).label("last"))
    query = query.where(view.c.timestamp.between(*period), view.c.experiment.is_distinct_from(name))
    parts = []
    for start in range(0, max(len(ids), 1), _IDS_AT_ONCE):  # at least once, so that an empty result has its columns
        is_wanted = among(log.connection, view.c.user_id, ids[start : start + _IDS_AT_ONCE].to_list())
        parts.append(log.scan(query.where(is_wanted)).totals())
    return pl.concat(parts)
