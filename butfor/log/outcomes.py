"""What each enrolled user did within the horizon, and before enrolling."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Connection, Double, Subquery, case, func, literal, select
from sqlalchemy import cast as sql_cast

from butfor.log.reader import LogReader
from butfor.log.views import dated, enrolments, events, of_types, recommendations, typed_as
from butfor.times import DAY


def lookback(horizon: int) -> int:
    """How far before enrolment a user's earlier outcome reaches."""
    return max(horizon, 28 * DAY)


def outcomes_of_experiment(
    log: LogReader, name: str, enrolled_by: int, goal_events: Sequence[str], horizon: int
) -> pl.DataFrame:
    """A row for each user who had enrolled by then, in that order, with `arm`, `enrolled_at`, `conversion`, `count`
    and `revenue`, and each of those three as `earlier_…`."""
    cohort = select(enrolments).where(enrolments.c.experiment == name, enrolments.c.enrolled_at <= enrolled_by)
    return _outcomes(log, cohort.subquery(), goal_events, horizon)


def outcomes_as_if_enrolled(log: LogReader, span: int, goal_events: Sequence[str], horizon: int) -> pl.DataFrame:
    """The same, with the log's last `span` and one horizon taken for an experiment. Before butfor has served for
    one horizon, a user's first event other than a goal or a refund stands in for their first request."""
    first = log.execute(select(func.min(recommendations.c.timestamp))).scalar()
    visits = recommendations if first is not None and first + horizon < log.until else events
    where = [visits.c.timestamp <= log.until]
    if visits is events:
        where += ~typed_as(goal_events), func.coalesce(events.c.value, 0) >= 0
    last = log.execute(select(func.max(visits.c.timestamp)).where(*where)).scalar() or 0
    cohort = (
        select(visits.c.user_id, literal("model").label("arm"), func.min(visits.c.timestamp).label("enrolled_at"))
        .where(*where, visits.c.timestamp >= last - span - horizon)
        .group_by(visits.c.user_id)
    )
    users = _outcomes(log, cohort.subquery(), goal_events, horizon)
    if visits is events:  # an old log ends before today, and so do the horizons that it speaks for
        users = users.filter(pl.col("enrolled_at") + horizon <= last)
    return users


def _outcomes(log: LogReader, cohort: Subquery, goal_events: Sequence[str], horizon: int) -> pl.DataFrame:
    """For a cohort of `user_id`, `arm` and `enrolled_at`."""
    refund = events.c.value < 0
    sale = of_types(goal_events)
    after = (events.c.timestamp >= cohort.c.enrolled_at).label("after")
    start, end = cohort.c.enrolled_at - lookback(horizon), cohort.c.enrolled_at + horizon
    # A user's events with no order_id make one row here, but each is an order of its own.
    orders = (
        select(
            events.c.user_id,
            events.c.order_id,
            after,
            case((events.c.order_id.is_(None), func.count().filter(sale)), else_=1).label("count"),
            func.coalesce(func.sum(events.c.value), 0).label("value"),
        )
        .join(cohort, cohort.c.user_id == events.c.user_id)
        .where(dated(start, end))
        .where(sale | (refund & events.c.order_id.is_(None)))
        .group_by(events.c.user_id, events.c.order_id, after)
        .subquery()
    )
    refunded = func.sum(events.c.value).filter(refund)
    refunds = (
        select(events.c.order_id, refunded.label("value"), func.sum(events.c.value).filter(sale).label("gross"))
        .where(sale | refund, events.c.order_id.is_not(None))
        .group_by(events.c.order_id)
        .having(refunded < 0)
        .subquery()
    )
    # A refund names no line, so where only part of its order counts here, so does that part of it.
    part = case((refunds.c.gross > 0, orders.c.value / refunds.c.gross), else_=1)
    net = orders.c.value + func.coalesce(refunds.c.value * part, 0)
    # Earlier orders are taken gross: a refund after enrolment might be the arm's doing.
    sums = {
        "count": func.sum(orders.c["count"]).filter(orders.c.after),
        "revenue": func.sum(net).filter(orders.c.after),
        "earlier_count": func.sum(orders.c["count"]).filter(~orders.c.after),
        "earlier_revenue": func.sum(orders.c.value).filter(~orders.c.after),
    }
    by_user = (
        select(orders.c.user_id, *(total.label(name) for name, total in sums.items()))
        .outerjoin(refunds, refunds.c.order_id == orders.c.order_id)
        .group_by(orders.c.user_id)
        .subquery()
    )
    query = select(
        cohort.c.arm,
        sql_cast(cohort.c.enrolled_at, BigInteger).label("enrolled_at"),
        *(_figure(by_user.c[name]).label(name) for name in sums),
    ).outerjoin(by_user, by_user.c.user_id == cohort.c.user_id)
    with _without_nested_loops(log.connection):
        users = log.frame(query)
    return users.with_columns(
        conversion=(pl.col("count") > 0).cast(pl.Float64),
        earlier_conversion=(pl.col("earlier_count") > 0).cast(pl.Float64),
    ).sort("enrolled_at", "arm", *sums)


@contextmanager
def _without_nested_loops(connection: Connection) -> Iterator[None]:
    """Postgres takes tables that it has not analysed yet for tiny, and would join them in quadratic time."""
    postgres = connection.dialect.name == "postgresql"
    if postgres:
        connection.exec_driver_sql("SET LOCAL enable_nestloop = off")
    yield
    if postgres:
        connection.exec_driver_sql("SET LOCAL enable_nestloop = DEFAULT")


def _figure(total: ColumnElement[float]) -> ColumnElement[float]:
    return sql_cast(func.coalesce(total, 0), Double)
