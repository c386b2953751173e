import asyncio

import psycopg
import pytest

from butfor.storage.log import Entries
from butfor.times import now
from butfor_service.journal.wire import Wires
from tests.support import logs

OURS = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'WITH in_time%'"


def on_wires(butfor, job):
    async def run():
        wires = Wires(butfor.settings["database_url"])
        try:
            await job(wires)
        finally:
            wires.close()

    asyncio.run(run())
    return [user_id for (user_id,) in butfor.sql("SELECT DISTINCT user_id FROM events ORDER BY 1")]


def clicks(user_id, count=1):
    return Entries(events=[logs.event(user_id, "click", "i" * 250, 1) for _ in range(count)])


def test_a_write_larger_than_the_socket_takes_arrives_whole(on_postgres):
    assert on_wires(on_postgres, lambda wires: wires.append(clicks("é🙂", 30_000), now())) == ["é🙂"]
    assert on_postgres.sql("SELECT count(*) FROM events") == [(30_000,)]


def test_a_connection_that_postgres_dropped_while_idle_costs_no_write(on_postgres):
    async def job(wires):
        await wires.append(clicks("a"), now())
        assert on_postgres.sql(f"SELECT pg_terminate_backend(pid, 5000) {OURS}") == [(True,)]
        await asyncio.sleep(0.1)
        await wires.append(clicks("b"), now())

    assert on_wires(on_postgres, job) == ["a", "b"]


def test_a_refused_write_is_an_error_and_stores_no_part(on_postgres):
    async def job(wires):
        entries = clicks("a")
        entries.recommendations.append(logs.recommendation("a", ["i"]) | {"arm": None})
        with pytest.raises(psycopg.Error, match="null value"):
            await wires.append(entries, now())
        await wires.append(clicks("b"), now())

    assert on_wires(on_postgres, job) == ["b"]


def test_a_late_reply_does_not_vouch_for_the_next_write(on_postgres, postgres):
    async def job(wires):
        await wires.append(clicks("a"), now())
        with postgres.frozen(), pytest.raises(TimeoutError):
            await asyncio.wait_for(wires.append(clicks("a"), now()), 0.05)
        with pytest.raises(psycopg.Error, match="null value"):
            await wires.append(clicks(None), now())

    assert on_wires(on_postgres, job) == ["a"]
