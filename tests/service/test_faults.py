import asyncio
import resource
import select
import signal
import socket
import sqlite3
from contextlib import ExitStack, closing
from functools import partial
from textwrap import dedent

import pytest
from sqlalchemy.exc import DBAPIError

from butfor.storage.erasure import erase
from butfor.storage.log import Entries
from butfor.storage.state import read_state
from butfor.times import now
from butfor_service.journal import spool
from butfor_service.link import Link
from butfor_service.web.limits import MAX_BODY, MAX_BYTES_IN_FLIGHT
from butfor_service.web.problems import UnavailableError
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.load import traffic
from tests.support.servers import UNPRIVILEGED, Postgres, Server, eventually, program


@pytest.fixture
def own_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def fragile(tmp_path, own_postgres):
    butfor = Butfor(tmp_path, database_url=own_postgres.new_database())
    butfor.run("migrate")
    butfor.load("items", logs.catalogue())
    return butfor


def test_after_kill_9_all_that_was_answered_is_stored(either):
    either.load("items", logs.catalogue())
    with either.serve(workers=2) as service:
        with traffic(service, 8) as seen:
            seen.more(400)
            service.kill()
        service.workers = 1
        service.start().drained()
    seen.assert_all_stored_once(either)


def test_sigterm_answers_what_is_in_flight(shop):
    with shop.serve() as service, socket.create_connection(("127.0.0.1", service.port)) as slow:
        body, family = b'{"user_id": "slow"}', service.family()
        head = (
            "POST /v1/recommendations HTTP/1.1\r\nHost: x\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        slow.sendall(head.encode())
        service.recommend()
        service.process.send_signal(signal.SIGTERM)
        eventually(lambda: "Shutting down" in service.log)
        slow.sendall(body)
        assert slow.recv(100).startswith(b"HTTP/1.1 200")
        assert service.process.wait(30) == 0
        eventually(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    assert shop.sql("SELECT count(*) FROM recommendations") == [(2,)]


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
    entries = Entries([logs.recommendation("u", ["a"])], [], [logs.event("u", "click", "a", now())])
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


def test_overload_gives_503_and_passes(shop):
    with shop.serve() as service:
        with ExitStack() as stack:
            head = f"POST /v1/feedback HTTP/1.1\r\nHost: x\r\nContent-Length: {MAX_BODY}\r\n\r\n"
            uploads = []
            for _ in range(MAX_BYTES_IN_FLIGHT // MAX_BODY + 1):
                uploads.append(stack.enter_context(socket.create_connection(("127.0.0.1", service.port))))
                uploads[-1].sendall(head.encode() + b" " * (MAX_BODY - 1))
            refusal = select.select(uploads, [], [], 30)[0][0].recv(1000)
            assert refusal.startswith(b"HTTP/1.1 503")
            assert b"retry-after: 1" in refusal
            assert service.metric("refused_requests_total", reason="overload")
        eventually(lambda: service.http.post("/v1/recommendations", json={"user_id": "u"}).is_success)


class PgBouncer(Server):
    user = UNPRIVILEGED

    def __init__(self, postgres):
        super().__init__()
        (self.folder / "users").write_text('"butfor" ""')
        (self.folder / "ini").write_text(
            dedent(f"""
            [databases]
            * = host=127.0.0.1 port={postgres.port}
            [pgbouncer]
            listen_addr = 127.0.0.1
            listen_port = {self.port}
            unix_socket_dir =
            auth_type = trust
            auth_file = users
            pool_mode = transaction
            default_pool_size = 5
            server_round_robin = 1
        """)
        )

    def command(self):
        return [program("pgbouncer", "apt-get install pgbouncer"), "ini"]


def test_behind_pgbouncer_in_transaction_mode(tmp_path, postgres):
    """Pitfall 21."""
    with PgBouncer(postgres) as pooler:
        butfor = Butfor(
            tmp_path, database_url=postgres.new_database().replace(f":{postgres.port}/", f":{pooler.port}/")
        )
        butfor.run("migrate")
        butfor.load("events", "user_id,item_id\nu1,i1\n")
        logs.trained(butfor)
        with butfor.serve() as service:
            with traffic(service) as seen:
                seen.more(300)
            service.drained()
            assert "prepared statement" not in service.log
            assert service.metric("spooled_rows_total") == 0
        butfor.run("imports", "undo", 1)
        assert not seen.failures
        seen.assert_all_stored_once(butfor)


def on_link(butfor, job):
    async def run():
        with butfor.opened() as (_, database), closing(Link(database, 20)) as link:
            return await job(link)

    return asyncio.run(run())


def test_a_write_that_an_erasure_overtook_does_not_land(either):
    async def job(link):
        made_at = now()
        entries = Entries(events=[logs.event("u", "purchase", "i", made_at)])
        await link.admin_write(partial(erase, user_id="u"))
        assert not await link.append(entries, made_at)
        assert await link.append(Entries(events=[logs.event("v", "purchase", "i", now())]), now())

    on_link(either, job)
    assert either.sql("SELECT user_id FROM events") == [("v",)]


def test_a_restart_between_requests_is_no_outage(fragile, own_postgres):
    async def job(link):
        for _ in range(4):
            before = await link.read(read_state)
        own_postgres.kill()
        own_postgres.start()
        return [await link.read(read_state) == before for _ in range(4)]

    assert on_link(fragile, job) == [True] * 4


def test_a_read_only_database_is_still_read_and_is_not_called_up(on_postgres):
    name = on_postgres.settings["database_url"].rpartition("/")[2]
    on_postgres.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")

    async def job(link):
        with pytest.raises(UnavailableError):
            await link.append(Entries(events=[logs.event("u", "click", "i", now())]), now())
        with pytest.raises(DBAPIError, match="read-only"):
            link.probe()
        return link.writable, (await link.read(read_state)).paused

    assert on_link(on_postgres, job) == (False, False)


def test_a_backup_restored_under_a_running_service_is_followed(shop):
    live, backup = (closing(sqlite3.connect(file)) for file in (shop.folder / "home/butfor.db", ":memory:"))
    with shop.serve() as service, live as live, backup as backup:
        live.backup(backup)
        for n in range(5):
            service.post("/v1/items", {"items": [{"item_id": f"i{n}", "available": False}]})
        backup.backup(live)
        service.post("/v1/items", {"items": [{"item_id": "i7", "available": False}]})
        eventually(lambda: set(service.items(k=30)) == {f"i{n}" for n in range(30)} - {"i7"})
