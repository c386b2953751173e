"""The work for one person is bounded."""

import polars as pl
import pytest

from butfor.database.rows import driver_connection
from butfor.log.history import FEW_LINKS, HISTORY_LENGTH, HistoryTypes
from butfor.log.lookups import parse_events, read_people
from butfor.log.seen import DEEP, MOST_SEEN, ids_to_deepen, read_shallow_trails, read_trails
from butfor.times import now
from tests.support import logs
from tests.support.callers import bots_events

ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = 'events'"


def work(database, read):
    """SQLite's steps, or the rows that Postgres read."""
    with database.read() as connection:
        if database.file:
            steps = []
            driver_connection(connection).set_progress_handler(lambda: steps.append(1), 100)
            read(connection)
            driver_connection(connection).set_progress_handler(None, 0)
            return len(steps)
        before = connection.exec_driver_sql(ROWS_READ).scalar()
        read(connection)
        return connection.exec_driver_sql(ROWS_READ).scalar() - before


def test_a_visitor_costs_little_in_a_log_that_is_all_one_bots(on_postgres):
    on_postgres.load("events", bots_events(5000).with_columns(item_id=pl.lit("i")))
    on_postgres.sql("ANALYZE")
    with on_postgres.opened() as (_, database):
        assert work(database, lambda connection: read_people(connection, [("u", now())], HistoryTypes([], []))) == 0
        assert work(database, lambda connection: read_trails(connection, ["u"], ["view"], DEEP)) == 0


def test_a_bot_costs_no_more_for_having_more_events_and_only_its_own_answer_degrades(either):
    either.load("items", logs.catalogue())
    regular = bots_events(3000, "regular").with_columns(pl.col("item_id").str.head(3))
    long_ago = regular.tail(1).with_columns(item_id=pl.lit("i5"), type=pl.lit("purchase"))
    visitors = bots_events(3000).with_columns(user_id="item_id")
    bots = bots_events(DEEP + 1, "small bot"), bots_events(2 * DEEP).with_columns(pl.col("timestamp").max())
    either.load("events", pl.concat([regular, long_ago, visitors, *bots]).with_columns(pl.col("item_id").str.head(5)))

    types = HistoryTypes(["click"], ["purchase"])
    for _ in "without statistics", "with them":
        with either.opened() as (_, database):
            for read in (
                lambda id_: lambda connection: read_trails(connection, [id_], ["view"], DEEP),
                lambda id_: lambda connection: read_people(connection, [(id_, now())], types),
            ):
                small, large, visitor = (work(database, read(id_)) for id_ in ("small bot", "bot", "i7"))
                assert large == pytest.approx(small, rel=0.1)
                assert visitor < 20
            with database.read() as connection:
                [stored] = read_people(connection, [("regular", now())], types)
        assert [each.type for each in parse_events(stored.events[0])] == ["view"] * HISTORY_LENGTH + ["purchase"]
        either.sql("ANALYZE")

    with either.serve(epsilon=0) as service:
        theirs = service.recommend("regular", candidates=["i5", "i6"], exclude_seen=["purchase"])
        assert ([item["item_id"] for item in theirs["items"]], "note" in theirs) == (["i6"], False)
        bots = service.recommend("small bot", exclude_seen=["view"])
        assert "only this person's latest events" in bots["note"]
        logged = service.http.get(f"/v1/recommendations/{bots['recommendation_id']}").json()["request"]
        assert set(logged["seen"]) == {f"i{n}" for n in range(MOST_SEEN)}


def test_a_person_with_a_hundred_cookies_shares_the_bounds_among_them(either):
    events = bots_events(100 * 80).with_columns(user_id=pl.format("c{}", pl.int_range(pl.len()) % 100))
    either.load("events", events.with_columns(pl.col("item_id").str.head(3)))
    for user_id, cookies in ("bot", range(90)), ("regular", range(90, 100)):
        either.load("links", "anonymous_id,user_id\n" + "".join(f"c{n},{user_id}\n" for n in cookies))
    with either.opened() as (_, database), database.read() as connection:
        people = read_people(connection, [("bot", now()), ("c95", now())], HistoryTypes([], []))
        ids = [each.person.ids for each in people]
        trails = read_shallow_trails(connection, ids, ["view"])
    counts = [sum(len(list(parse_events(events))) for events in each.events) for each in people]
    assert counts == [pytest.approx(FEW_LINKS * HISTORY_LENGTH, rel=0.02), 800]
    assert len(ids_to_deepen(ids[:1], trails)) == FEW_LINKS + 1
