"""Real-time users, and erasing them."""

import asyncio
from contextlib import closing

import pytest
from redis import Redis

from butfor.times import DAY, HOUR, now, rfc3339
from butfor_service.activity import in_redis
from butfor_service.activity.recent import KEPT_PER_USER
from butfor_service.web.problems import UnavailableError
from tests.support import logs
from tests.support.servers import eventually


def clicks(user_id, *numbers, **more):
    return [{"user_id": user_id, "type": "click", "item_id": f"i{n}", **more} for n in numbers]


@pytest.mark.parametrize("kept_in", ["sqlite", "postgres", "redis"])
def test_feedback_moves_the_next_list_on_any_worker(request, kept_in):
    """Pitfall 12."""
    butfor = (
        logs.trained(request.getfixturevalue("on_postgres"))
        if kept_in == "postgres"
        else request.getfixturevalue("shop")
    )
    if kept_in == "redis":
        butfor.settings["redis_url"] = request.getfixturevalue("redis").url
    with butfor.serve(workers=2, epsilon=0) as service:
        service.http.headers["Connection"] = "close"
        service.feedback(*clicks("new even", 0, 2, 4), *clicks("new odd", 1, 3, 5))
        for _ in range(5):
            assert [logs.evens(service.items(user, k=5)) for user in ("new even", "new odd")] == [5, 0]

        def score():
            return service.recommend("u2", candidates=["i9"])["items"][0]["score"]

        before = score()
        service.feedback(
            *clicks("u2", 1, type="view"),
            *clicks("u2", 3, value=-1),
            *clicks("u2", 5, timestamp=rfc3339(now() - 30 * DAY)),
        )
        assert score() == before
        service.feedback(*clicks("u2", 1, 3))
        assert (moved := score()) > before
        service.feedback(*clicks("u2", *[4] * KEPT_PER_USER, type="view"))
        assert score() == moved

        butfor.load("events", "user_id,item_id,type,timestamp\nu2,i7,purchase,2015-01-01\n")
        few = [f"i{n}" for n in range(1, 9, 2)]
        assert sorted(service.items("u2", candidates=few, exclude_seen=["purchase"])) == ["i1", "i3", "i5"]
        assert service.items("u2", candidates=few, exclude_seen=["purchase", "click"]) == []


def on_redis(redis, job):
    async def run():
        store = in_redis.InRedis(redis.url, 2, "test")
        try:
            await job(store)
        finally:
            await store.close()

    asyncio.run(run())


def test_what_redis_holds_is_capped_and_expires(redis):
    """Pitfall 16."""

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
        assert await store.read(["u"]) == [[(1, "click", "i")]]

    on_redis(redis, job)


@pytest.mark.parametrize("patience", [5, 0.02], ids=["timed out", "cancelled"])
def test_a_late_reply_is_never_read_as_the_next_one(redis, patience, monkeypatch):
    """Pitfall 22."""
    monkeypatch.setattr(in_redis, "REST_SECONDS", 0)

    async def job(store):
        at = now()
        await store.add([logs.event("a", "click", "for a", at), logs.event("b", "click", "for b", at)])
        with redis.frozen(), pytest.raises((UnavailableError, TimeoutError)):
            await asyncio.wait_for(store.read(["a"]), patience)
        assert await store.read(["b"]) == [[(at, "click", "for b")]]

    on_redis(redis, job)


def test_an_erased_user_stays_erased(either, redis):
    either.settings["redis_url"] = redis.url
    logs.trained(either)
    either.run("train", "--method", "cause-avg", "--no-promote")
    either.run("models", "promote", 2)
    either.load("users", "user_id,city\nu2,Gent\n")
    either.run("experiment", "start", "e", "--holdout", 1e-9)
    tables = "recommendations", "events", "enrolments", "imported_impressions", "user_changes"

    def rows():
        return [either.sql(f"SELECT count(*) FROM {table} WHERE user_id = 'u2'")[0][0] for table in tables]

    with either.serve(epsilon=0) as service, closing(Redis.from_url(redis.url)) as cache:
        service.feedback(*clicks("u2", 0, 2))
        service.feedback(*clicks("u2", 6, timestamp=rfc3339(now() + DAY)))
        assert service.recommend("u2")["items"] != service.recommend("stranger")["items"]
        for kind in "impressions", "events", "users":
            either.run("export", kind, f"{kind}.csv")
        assert all(rows())
        assert cache.keys()

        assert service.http.delete("/v1/users/u2").status_code == 204
        assert service.http.delete("/v1/users/a%2F%0Ab").status_code == 204
        service.feedback(*clicks("u2", 4, timestamp=rfc3339(now() - HOUR)))
        for kind in "impressions", "events", "users":
            either.run("import", kind, f"{kind}.csv")
        assert not any(rows())
        assert not cache.keys()
        assert "u2" not in str(either.sql("SELECT * FROM tombstones"))

        either.run("models", "rollback")
        eventually(lambda: service.recommend()["model_version"] == 1)
        assert service.recommend("u2")["items"] == service.recommend("stranger")["items"]
        assert "u2" not in either.csv("recommend")["user_id"]
        assert either.csv("predict", either.file("user_id,item_id\nu2,i0\nstranger,i0\n"))["score"].n_unique() == 1

        service.feedback(*clicks("u2", 1, 3, 5))  # what they do later is new
        assert logs.evens(service.items("u2", k=5)) == 0
