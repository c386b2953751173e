"""Real-time users, and erasing them."""

import asyncio

import pytest
from redis import Redis

from butfor.database.rows import to_json
from butfor.errors import UnavailableError
from butfor.log.event import HistoryEvent
from butfor.log.history import HISTORY_LENGTH
from butfor.log.lookups import StoredPerson
from butfor.log.person import Person
from butfor.times import now
from butfor_service.history.cache import HistoryCache


def click(user_id, item_id, at):
    return user_id, HistoryEvent(at, "click", item_id)


def alone(id_):
    return StoredPerson(Person([id_]), ["[]"])


async def feedback_of(store, user_id):
    [cached] = await store.read([user_id])
    return sorted(map(HistoryEvent._make, cached.feedback[0]))


def on_redis(redis, job):
    async def run():
        store = HistoryCache(redis.url, 2, "test")
        try:
            await job(store)
        finally:
            await store.aclose()

    asyncio.run(run())


def test_what_redis_holds_is_capped_and_expires(redis):
    async def job(store):
        events = [click("u", f'"{n}]', n) for n in range(2000)]
        await store.add_feedback(events[:1800])
        await store.add_feedback(events[1700:])
        assert await feedback_of(store, "u") == [event for _, event in events[-HISTORY_LENGTH:]]
        await store.store_copies([alone("u")], 1)
        await store.read(["one-time visitor"])

    on_redis(redis, job)
    with Redis.from_url(redis.url) as client:
        copy, feedback = sorted(map(client.ttl, client.keys("*:*:*")))
        assert 0 < copy <= 600 < feedback <= 7 * 86400


@pytest.mark.parametrize("newcomer", ["none", "later", "as old", "while the database was read", "only in the spool"])
def test_feedback_is_left_out_only_while_the_copy_has_all_of_it(redis, newcomer):
    at = now()
    stored = [click("u", "a", at - 1), click("u", "b", at)]
    other = click("u", "c", at + 1 if newcomer == "later" else at)

    async def job(store):
        await store.add_feedback([*stored, other] if newcomer == "only in the spool" else stored)
        [seen] = await store.read(["u"])
        if newcomer == "while the database was read":
            await store.add_feedback([other])
        copy = StoredPerson(Person(["u"]), [to_json([tuple(event) for _, event in stored])])
        await store.store_copies([copy], 1, feedback={"u": seen.feedback[0]})
        if newcomer in ("later", "as old"):
            await store.add_feedback([other])
        expected = {"none": "", "later": "c"}.get(newcomer, "abc")
        assert "".join(event.item_id for event in await feedback_of(store, "u")) == expected

        await store.store_copies([alone("u")], 2)
        assert len(await feedback_of(store, "u")) == 2 + (newcomer != "none")

    on_redis(redis, job)


def test_a_connection_that_redis_dropped_while_idle_costs_no_event(redis):
    async def job(store):
        await store.read(["u"])
        with Redis.from_url(redis.url) as client:
            assert client.client_kill_filter(skipme=True, _type="normal") == 1
        await asyncio.sleep(0.1)
        await store.add_feedback([click("u", "i", 1)])
        assert await feedback_of(store, "u") == [HistoryEvent(1, "click", "i")]

    on_redis(redis, job)


@pytest.mark.parametrize("timeout", [5, 0.02], ids=["timed out", "cancelled"])
def test_a_late_reply_is_never_read_as_the_next_one(redis, timeout, monkeypatch):
    monkeypatch.setattr("butfor_service.history.redis.BACKOFF_SECONDS", 0)

    async def job(store):
        at = now()
        await store.add_feedback([click("a", "for a", at), click("b", "for b", at)])
        with redis.frozen(), pytest.raises((UnavailableError, TimeoutError)):
            await asyncio.wait_for(store.read(["a"]), timeout)
        assert await feedback_of(store, "b") == [HistoryEvent(at, "click", "for b")]

    on_redis(redis, job)


def test_a_copy_is_dropped_if_redis_has_missed_its_users_feedback(redis, monkeypatch):
    monkeypatch.setattr("butfor_service.history.redis.BACKOFF_SECONDS", 0.2)

    async def job(store):
        await store.store_copies([alone("a"), alone("b")], 1)
        with redis.frozen():
            for call in store.read(["b"]), store.add_feedback([click("a", "i", 1)]):
                with pytest.raises(UnavailableError):
                    await call
        await asyncio.sleep(0.2)
        assert [each.imports_revision for each in await store.read(["a", "b"])] == [-1, 1]

    on_redis(redis, job)


def test_a_copy_that_was_read_before_a_link_does_not_land_on_the_one_after_it(redis):
    async def job(store):
        person = Person(["u", "cookie"], [0, 5], {"e": (5, "cookie", "holdout")})
        await store.store_copies([alone("u")], 1)
        await store.add_feedback([click("cookie", "i", 1)])
        await store.store_copies([StoredPerson(person, ["[]", "[]"])], 1, linked=True)
        await store.store_copies([alone("u"), alone("cookie")], 1)
        for cached in await store.read(["u", "cookie"]):
            assert (cached.person, cached.imports_revision) == (person, 1)
            assert list(map(len, cached.feedback)) == [0, 1]

    on_redis(redis, job)


def test_all_copies_are_outdated_if_redis_has_missed_too_many_users_to_note(redis, monkeypatch):
    monkeypatch.setattr("butfor_service.history.redis.BACKOFF_SECONDS", 0)
    monkeypatch.setattr("butfor_service.history.cache.MOST_OUTDATED", 2)

    async def job(store):
        await store.store_copies(map(alone, "abcd"), 1)
        redis.call("CONFIG", "SET", "maxmemory", 1)
        with pytest.raises(UnavailableError):
            await store.add_feedback([click(id_, "i", 1) for id_ in "abcd"])
        redis.call("CONFIG", "SET", "maxmemory", 0)
        assert [each.imports_revision for each in await store.read("abcd")] == [-1] * 4
        await asyncio.sleep(0.01)
        await store.store_copies([alone("a")], 1)
        assert [each.imports_revision for each in await store.read("ab")] == [1, -1]

    on_redis(redis, job)
