import asyncio
import threading
from contextlib import aclosing
from functools import partial

import pytest
from sqlalchemy.exc import DBAPIError

from butfor.database.state import read_state
from butfor.errors import UnavailableError
from butfor.log.writer import LogEntries
from butfor.people.erasure import erase
from butfor.times import now
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ADMIN_READ, ADMIN_TASK, ADMIN_WRITE, ASIDE_READ, LONG_TASK, QUICK_READ
from tests.support import logs


def guarded(butfor, job, request_timeout=20):
    async def run():
        with butfor.opened() as (_, database):
            async with aclosing(GuardedDatabase(database, request_timeout)) as guard:
                return await job(guard)

    return asyncio.run(run())


def test_a_write_that_an_erasure_overtook_does_not_land(either):
    async def job(database):
        made_at = now()
        entries = LogEntries(events=[logs.event("u", "purchase", "i", made_at)])
        await database.run(ADMIN_WRITE, partial(erase, user_id="u"))
        assert not await database.append(entries, made_at)
        assert await database.append(LogEntries(events=[logs.event("v", "purchase", "i", now())]), now())

    guarded(either, job)
    assert either.sql("SELECT user_id FROM events") == [("v",)]


def test_a_restart_between_requests_is_no_outage(fragile, own_postgres):
    async def job(database):
        for _ in range(4):
            before = await database.run(QUICK_READ, read_state)
        own_postgres.kill()
        own_postgres.start()
        return [await database.run(QUICK_READ, read_state) == before for _ in range(4)]

    assert guarded(fragile, job) == [True] * 4


def test_a_read_only_database_is_still_read_and_is_not_called_up(on_postgres):
    name = on_postgres.settings["database_url"].rpartition("/")[2]
    on_postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")

    async def job(database):
        with pytest.raises(UnavailableError):
            await database.append(LogEntries(events=[logs.event("u", "click", "i", now())]), now())
        with pytest.raises(DBAPIError, match="read-only"):
            database.probe()
        return database.writable, (await database.run(QUICK_READ, read_state)).paused

    assert guarded(on_postgres, job) == (False, False)


def fail(connection):
    connection.exec_driver_sql("SELECT * FROM no_such_table")


def test_only_a_quick_reads_failure_counts_the_database_as_down_until_it_is_probed(butfor):
    async def job(database):
        for lane in ASIDE_READ, ADMIN_READ, ADMIN_WRITE, QUICK_READ:
            assert (database.readable, database.writable) == (True, True)
            with pytest.raises(UnavailableError):
                await database.run(lane, fail)
        assert (database.readable, database.writable) == (False, False)
        for lane in QUICK_READ, ASIDE_READ:
            with pytest.raises(UnavailableError):
                await database.run(lane, read_state)
        state = await database.run(ADMIN_READ, read_state)
        database.probe()
        assert await database.run(QUICK_READ, read_state) == state
        assert database.writable

    guarded(butfor, job)


def test_slow_work_holds_up_no_other_lane(butfor):
    freed = threading.Event()

    async def job(database):
        long_task = asyncio.create_task(database.run(LONG_TASK, lambda _: freed.wait()))
        with pytest.raises(UnavailableError):
            await database.run(ASIDE_READ, lambda _: freed.wait())
        assert await database.run(QUICK_READ, read_state)
        assert await database.run(ADMIN_TASK, lambda whole: whole.file)
        freed.set()
        assert await long_task

    guarded(butfor, job, request_timeout=0.05)
