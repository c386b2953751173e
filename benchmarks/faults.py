"""Faults and bad callers, beside 32 well-behaved connections, at 100,000 items; and how soon a change is obeyed.

python -m benchmarks.faults FOLDER [SCENARIO …]      # the trained model is kept in FOLDER
"""

import json
import multiprocessing
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from benchmarks import large_shop
from benchmarks.reporting import show
from butfor.settings import Settings
from butfor_service.web.limits import MAX_BODY
from tests.support.butfor import Butfor
from tests.support.callers import bots_events, hammering, head, stalled, wrong_bodies
from tests.support.load import traffic
from tests.support.servers import Postgres, Redis, Standby, either_host

SECONDS = 8  # that each bad caller keeps at it


class Shop:
    """A service of two workers, on Postgres and Redis of its own or on SQLite."""

    def __init__(self, stack, trained, *, embedded=False, standby=False):
        self.stack, self.trained, servers = stack, trained, {}
        if not embedded:
            self.postgres, self.redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
            servers = {"database_url": self.postgres.new_database(), "redis_url": self.redis.url}
        self.butfor = large_shop.install(Butfor(stack.enter_context(tempfile.TemporaryDirectory()), **servers), trained)
        if standby:
            self.standby = stack.enter_context(Standby(self.postgres))
            self.butfor.settings["database_url"] = either_host(servers["database_url"], self.postgres, self.standby)
        self.service = self.serve()

    def serve(self):
        return self.stack.enter_context(self.butfor.serve(workers=2, patience=Settings().patience))

    @contextmanager
    def well_behaved(self, title, **request):
        """Traffic during the block. Afterwards, how it fared."""
        self.butfor.sql("DELETE FROM recommendations")
        self.butfor.sql("DELETE FROM events WHERE event_id LIKE 'e%' AND batch_id IS NULL")
        with traffic(self.service, 32, **request) as seen:
            seen.more(500)
            yield seen
            seen.more(500)
        self.service.drained()
        seen.assert_all_stored_once(self.butfor, "user_id LIKE 'u%'")
        print(f"{title}: {len(seen.answers) + len(seen.event_ids):,} requests, each stored once")
        show("  failed", len(seen.failures), "≤", 0)
        show("  slowest answer, seconds", seen.slowest, "≤", 1)


def seconds_until_obeyed(seen, butfor, command, obeys):
    """From the command's return to the last answer that does not obey it."""
    butfor.run(*command)
    started, checked, last = time.monotonic(), len(seen.answers), 0
    while time.monotonic() < started + 4:
        time.sleep(0.02)
        new = seen.answers[checked:]
        checked += len(new)
        last = last if all(map(obeys, new)) else time.monotonic() - started
    return last


def crashes(stack, trained):
    shop = Shop(stack, trained)
    butfor, service, postgres = shop.butfor, shop.service, shop.postgres
    second = large_shop.publish(butfor, trained)
    with shop.well_behaved("Postgres crashes and freezes, Redis dies, and four changes are made") as seen:
        postgres.kill()
        time.sleep(4)
        postgres.start()
        service.drained()
        with postgres.frozen():
            time.sleep(4)
        service.drained()
        shop.redis.kill()
        for command, obeys in (
            (["models", "promote", second], lambda answer: answer["model_version"] == second),
            (["pause"], lambda answer: answer["arm"] == "baseline"),
            (["resume"], lambda answer: answer["arm"] == "model"),
            (["experiment", "start", "e", "--holdout", 0.999999], lambda answer: answer["arm"] == "holdout"),
        ):
            show(f"seconds until `{command[0]}` is obeyed", seconds_until_obeyed(seen, butfor, command, obeys), "≤", 2)

    with traffic(service, 32) as seen:
        seen.more(1000)
        service.worker_processes()[0].kill()
        seen.more(1000)
    service.drained()
    stored = {id_ for (id_,) in butfor.sql("SELECT recommendation_id FROM recommendations")}
    show("answers lost to kill -9", len({a["recommendation_id"] for a in seen.answers} - stored), "≤", 0)


def failover(stack, trained):
    """The old primary is frozen, which is worse than gone, as it still takes connections."""
    shop = Shop(stack, trained, standby=True)
    with ExitStack() as outage, shop.well_behaved("A failover to a standby"):
        outage.enter_context(shop.postgres.frozen())
        time.sleep(3)
        shop.standby.promote()
        promoted = time.monotonic()
        shop.service.drained()
        show("seconds from the promotion until the spool is empty", time.monotonic() - promoted)


def restart(stack, trained):
    """A second service takes the traffic over on the same home, as behind a load balancer, and the first is killed."""
    shop = Shop(stack, trained)
    with shop.well_behaved("A restart while Postgres is down") as seen:
        shop.postgres.kill()
        time.sleep(2)
        old, shop.service = shop.service, shop.serve()
        seen.url = shop.service.url
        seen.more(500)
        old.kill()
        seen.more(500)
        assert {answer["model_version"] for answer in seen.answers} == {1}
        shop.postgres.start()


def callers(stack, trained, *, embedded=False):
    shop = Shop(stack, trained, embedded=embedded)
    service, engine = shop.service, "SQLite" if embedded else "Postgres"
    shop.butfor.load("events", bots_events(200_000).with_columns(pl.col("item_id").str.head(6)))
    favourite = service.items("u ann", explore=False)[0]
    shop.butfor.load("events", f"user_id,item_id,type,timestamp\ncookie,{favourite},purchase,2020-01-01\n")
    shop.butfor.load("links", "anonymous_id,user_id\ncookie,u ann\n")
    bulk = {"events": [{"user_id": f"loaded {n}", "type": "view", "item_id": f"i{n}"} for n in range(10_000)]}

    def beside(title, clients, calls, **request):
        """From a process of its own, so that the callers do not slow the clock that the others are timed by."""
        results, spooled = (forked := multiprocessing.get_context("fork")).Queue(), service.metric("spooled_rows_total")

        def call():
            time.sleep(1)
            with hammering(service, clients, calls) as counted:
                time.sleep(SECONDS)
            results.put(counted)

        (process := forked.Process(target=call)).start()
        with shop.well_behaved(f"{engine}, {title}", **request) as seen:
            statuses, [slowest] = results.get()
        process.join()
        print(f"  its own statuses: {dict(statuses)}, the slowest in {slowest:.1f} s")
        show("  rows that went by the spool", service.metric("spooled_rows_total") - spooled)
        return seen, statuses

    with shop.well_behaved(f"{engine}, 32 stalled uploads of 8 MiB, 3,000 small ones and 100 half-sent headers"):
        large = stalled(service, 32, head(MAX_BODY) + b" " * (MAX_BODY - 1))
        with large, stalled(service, 3000, head(100) + b"{"), stalled(service, 100, head(100)[:30]):
            time.sleep(SECONDS / 2)

    asking = [("/v1/recommendations", json.dumps({"user_id": "bot", "exclude_seen": ["view"]}))]
    seen, _ = beside("a bot with 200,000 events", 8, asking, user_id="u ann", exclude_seen=["purchase"])
    shown = sum(item["item_id"] == favourite for answer in seen.answers for item in answer["items"])
    show(
        "  answers with another user's excluded purchase, or a note",
        shown + sum("note" in a for a in seen.answers),
        "≤",
        0,
    )
    show("  bytes logged for its request", shop.butfor.sql("SELECT max(length(request)) FROM recommendations")[0][0])

    beside("four callers with wrong bodies of up to 8 MiB", 4, wrong_bodies())
    _, statuses = beside("32 callers with 10,000 events each", 32, [("/v1/feedback", json.dumps(bulk))])
    [(loaded,)] = shop.butfor.sql("SELECT count(*) FROM events WHERE user_id LIKE 'loaded%'")
    show("  their events stored, less those acknowledged", abs(loaded - 10_000 * statuses[202]), "≤", 0)


SCENARIOS = {
    "crashes": crashes,
    "failover": failover,
    "restart": restart,
    "callers": callers,
    "embedded": lambda stack, trained: callers(stack, trained, embedded=True),
}

if __name__ == "__main__":
    model = large_shop.model(Path(sys.argv[1]), 100_000)
    for name in sys.argv[2:] or SCENARIOS:
        with ExitStack() as servers_:
            SCENARIOS[name](servers_, model)
