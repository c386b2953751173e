"""Real-time users, and erasing them."""

import asyncio

import pytest
from redis import Redis

from butfor.errors import UnavailableError
from butfor.log.event import Event
from butfor.times import now
from butfor_service.history.cache import KEPT_PER_USER, HistoryCache
from tests.support import logs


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
        events = [logs.event("u", "click", f'"{n}]', n) for n in range(200)]
        await store.add(events[:180])
        await store.add(events[170:])
        [kept] = await store.read(["u"])
        assert [event.item_id for event in kept] == [f'"{n}]' for n in range(200 - KEPT_PER_USER, 200)]
        await store.read(["one-time visitor"])

    on_redis(redis, job)
    with Redis.from_url(redis.url) as client:
        [key] = client.keys()
        assert 0 < client.ttl(key) <= 7 * 86400


def test_a_connection_that_redis_dropped_while_idle_costs_no_event(redis):
    async def job(store):
        await store.read(["u"])
        with Redis.from_url(redis.url) as client:
            assert client.client_kill_filter(skipme=True, _type="normal") == 1
        await asyncio.sleep(0.1)
        await store.add([logs.event("u", "click", "i", 1)])
        assert await store.read(["u"]) == [[Event(1, "click", "i")]]

    on_redis(redis, job)


@pytest.mark.parametrize("patience", [5, 0.02], ids=["timed out", "cancelled"])
def test_a_late_reply_is_never_read_as_the_next_one(redis, patience, monkeypatch):
    monkeypatch.setattr("butfor_service.history.cache.REST_SECONDS", 0)

    async def job(store):
        at = now()
        await store.add([logs.event("a", "click", "for a", at), logs.event("b", "click", "for b", at)])
        with redis.frozen(), pytest.raises((UnavailableError, TimeoutError)):
            await asyncio.wait_for(store.read(["a"]), patience)
        assert await store.read(["b"]) == [[Event(at, "click", "for b")]]

    on_redis(redis, job)
