import resource

from butfor.log.writer import LogEntries
from butfor.times import now
from butfor_service.journal import spool
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.load import traffic
from tests.support.servers import eventually


def test_after_kill_9_all_that_was_answered_is_stored(either):
    either.load("items", logs.catalogue())
    with either.serve(workers=2) as service:
        with traffic(service, 8) as seen:
            seen.more(400)
            service.kill()
        service.workers = 1
        service.start().drained()
    seen.assert_all_stored_once(either)


def test_serving_goes_on_through_outages(fragile, own_postgres, redis):
    logs.trained(fragile)
    with fragile.serve(redis_url=redis.url, patience=1.5) as service:
        with traffic(service, exclude_seen=["purchase"]) as seen:
            seen.more()
            own_postgres.kill()
            seen.more()
            assert service.http.get("/readyz").json()["logging_to"] == "spool"
            refused = service.http.delete("/v1/users/u1")
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            service.feedback({"user_id": "buyer", "type": "purchase", "item_id": "i1", "event_id": "bought"})
            seen.event_ids.append("bought")
            answer = service.recommend("buyer", candidates=["i1"], exclude_seen=["purchase"])
            assert answer["items"] == []  # Redis knows
            seen.answers.append(answer)
            own_postgres.start()
            service.drained()
            for server in own_postgres, redis:
                with server.frozen():
                    seen.more()
                service.drained()
            redis.kill()
            seen.more()
        service.drained()
        assert not seen.failures
        seen.assert_all_stored_once(fragile)
        assert all(service.metric("fallbacks_total", dependency=d) for d in ("database", "redis", "exclude_seen"))
        assert service.metric("spooled_rows_total") == service.metric("drained_rows_total") > 0


def test_the_spool_is_drained_after_a_restart_but_not_of_an_erased_user(fragile, own_postgres):
    with fragile.serve() as service:
        own_postgres.kill()
        for user_id in "kept", "erased":
            service.recommend(user_id)
            service.feedback({"user_id": user_id, "type": "click"})
        service.kill()
        own_postgres.start()
        with Butfor(fragile.folder / "replica", database_url=fragile.settings["database_url"]).serve() as replica:
            assert replica.http.delete("/v1/users/erased").status_code == 204
        service.start().drained()
    assert fragile.sql("SELECT user_id FROM recommendations UNION ALL SELECT user_id FROM events") == [("kept",)] * 2


def test_rows_that_are_both_stored_and_spooled_count_once(butfor):
    entries = LogEntries([logs.recommendation("u", ["a"])], [], [logs.event("u", "click", "a", now())])
    logs.store(butfor, entries.recommendations, entries.events)
    spool.prepare(butfor.settings["home"])
    for _ in range(2):
        spool.Spool(butfor.settings["home"]).add(entries)
    with butfor.serve() as service:
        service.drained()
        assert service.metric("drained_rows_total") == 4
    assert butfor.sql("SELECT count(*) FROM recommendations UNION ALL SELECT count(*) FROM events") == [(1,), (1,)]


def test_a_full_disk_gives_503_and_never_an_unlogged_answer(shop):
    with shop.serve() as service:
        [worker] = service.worker_processes()
        service.recommend()
        worker.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))  # no file can grow
        for path, body in (
            ("recommendations", {"user_id": "u"}),
            ("feedback", {"events": [{"user_id": "u", "type": "t"}]}),
        ):
            response = service.http.post(f"/v1/{path}", json=body)
            assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert service.http.get("/readyz").status_code == 503
        worker.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        eventually(lambda: service.http.get("/readyz").status_code == 200)
        service.recommend()
        service.drained()
        assert service.metric("refused_requests_total", reason="not_durable") == 2
    assert shop.sql("SELECT count(*) FROM recommendations") == [(2,)]
