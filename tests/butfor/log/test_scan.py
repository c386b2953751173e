"""The one way to read the log cannot leave the archive out by accident."""

import polars as pl
import pytest
from sqlalchemy import func, select, union

from butfor.log.sources import LogSources
from butfor.log.views import enrolments, events, links, recommendations
from butfor.times import DAY, now
from tests.support import logs

IS_SERVED = events.c.recommendation_id == recommendations.c.recommendation_id
EVENT_USERS = select(events.c.user_id)


@pytest.mark.parametrize(
    "query",
    [
        EVENT_USERS.where(IS_SERVED),
        EVENT_USERS.join(recommendations, IS_SERVED),
        EVENT_USERS.where(select(1).where(IS_SERVED).exists()),
        EVENT_USERS.where(events.c.order_id.in_(select(events.c.order_id).correlate(None))),
        select(enrolments).where(enrolments.c.user_id.in_(EVENT_USERS)),
        select(select(enrolments).where(enrolments.c.user_id.in_(EVENT_USERS)).subquery()),
        select(links.c.user_id, select(func.max(events.c.timestamp)).scalar_subquery()),
        select(union(EVENT_USERS, select(links.c.user_id)).subquery()),
    ],
    ids=["two tables", "a join", "exists", "its own table", "a condition", "in a view", "a column", "a union"],
)
def test_a_query_that_would_miss_archived_rows_is_refused_before_anything_is_archived(query):
    with pytest.raises(ValueError, match="would miss the archived rows"):
        LogSources(connection=None, until=0).scan(query)


def test_every_way_to_finish_a_scan_reads_both_sources(either):
    start = now() - 9 * DAY
    times = {"archived": start, "other order": start + 1, "recent": now()}
    orders = {"archived": "1", "other order": "2", "recent": "1"}
    rows = [logs.event("u", "click", item, at, order_id=orders[item]) for item, at in times.items()]
    logs.store(either, events=rows)
    either.run("archive", "--older-than", "1d")

    with either.opened() as (_, database), database.read() as connection:
        log = LogSources(connection, now())
        items = select(events.c.item_id)
        scan = log.scan(items)
        for frame in scan.collect(), pl.concat(scan.chunks()), pl.concat(scan.in_bulk()), scan.totals():
            assert sorted(frame["item_id"]) == sorted(times)
        assert pl.concat(scan.in_order(events.c.sent_time, events.c.event_id))["item_id"].to_list() == list(times)
        assert scan.count() == 3
        assert log.scan(items.where(events.c.item_id == "archived")).exists()
        assert not log.scan(items.where(events.c.item_id == "unknown")).exists()

        order_of_archived = log.scan(select(events.c.order_id).where(events.c.item_id == "archived"))
        same_order = scan.where_in(events.c.order_id, order_of_archived).collect()
        assert sorted(same_order["item_id"]) == ["archived", "recent"]
        assert pl.concat(scan.chunks_without_archive())["item_id"].to_list() == ["recent"]
