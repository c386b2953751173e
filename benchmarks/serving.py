"""Throughput, latency, recall and memory: one worker, wrk, durable logging, runs interleaved.

python -m benchmarks.serving FOLDER      # trained models are kept there
"""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks import stocking
from benchmarks.reporting import show
from butfor.arrays import sigmoid
from butfor.eligibility import Rules
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.model.placement import Visitor
from butfor.model.ranker import Ask
from butfor.settings import Settings
from butfor_cli.scoring import load_offline
from tests.support.butfor import Butfor
from tests.support.servers import Postgres, Redis, Server, program

ROUNDS, SECONDS = 3, 4
SCRIPT = """
local requests, n = {{}}, 0
init = function()
  for user = 1, {users} do
    requests[user] = wrk.format("POST", nil, {{["Content-Type"] = "application/json"}},
                                '{{"user_id": "u' .. (user * 7919 % {users}) .. '"{fields}}}')
  end
end
request = function() n = n % {users} + 1; return requests[n] end
done = function(summary, latency)
  local e = summary.errors
  print(string.format("result %f %d %d", summary.requests / summary.duration * 1e6,
                      latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class EmptyRoute(Server):
    def command(self):
        options = "--no-access-log", "--no-proxy-headers", "--no-server-header"
        return [
            sys.executable,
            "-m",
            "uvicorn",
            "benchmarks.empty_route:app",
            "--port",
            str(self.port),
            *options,
        ]

    def popen_options(self):
        return {}


def wrk(server, connections=64, path="/v1/recommendations", seconds=SECONDS, **fields):
    """Requests a second, and the median latency in microseconds."""
    script = server.folder / "wrk.lua"
    script.write_text(
        SCRIPT.format(users=stocking.USERS, fields=", " * bool(fields) + json.dumps(fields)[1:-1])
    )
    command = [
        program("wrk", "apt-get install wrk"),
        "-t1",
        f"-c{connections}",
        f"-d{seconds}s",
        "-s",
        script,
    ]
    output = subprocess.check_output([*command, f"http://127.0.0.1:{server.port}{path}"], text=True)
    rate, median, errors = re.search(r"result (\S+) (\d+) (\d+)", output).groups()
    assert errors == "0", output
    return float(rate), int(median)


def with_recent_clicks(service):
    """A fifth of the users have three clicks that the model has not seen."""
    for offset in range(3):
        users = range(0, stocking.USERS, 5)
        service.feedback(
            *(
                {"user_id": f"u{n}", "type": "click", "item_id": f"i{n // 5 + offset}"}
                for n in users
            )
        )
    service.drained()
    return service


def recall(butfor):
    with butfor.inside():
        ranker = load_offline(None).ranker
    rules, placement = Rules(ranker.catalogue), ranker.placement
    visitors = [
        Visitor(int(row)) for row in np.random.default_rng(9).integers(stocking.USERS, size=200)
    ]
    cases = {
        "no filter": ({}, "outcome"),
        "a random tenth": ({"group": {"any": 3}}, "outcome"),
        "a tenth that are alike": ({"style": {"any": 0}}, "outcome"),
        "a half that are alike": ({"style": {"lt": 5}}, "outcome"),
    } | ({"incremental": ({}, "incremental")} if ranker.model.incremental else {})
    print(
        ranker.model.indexes[OUTCOME].facts, "width", ranker.model.scorers[OUTCOME].items.shape[1]
    )
    for name, (conditions, objective) in cases.items():
        eligible, hits = rules.for_request({"filter": conditions}), []
        for visitor, found in zip(
            visitors, ranker.rank([Ask(v, eligible, 10, objective) for v in visitors]), strict=True
        ):

            def logits(scorer, visitor=visitor):
                return placement.logits(scorer, placement.users(scorer, [visitor])[0])

            values = (
                logits(OUTCOME)
                if objective == "outcome"
                else sigmoid(logits(SHOWN)) - sigmoid(logits(ORGANIC))
            )
            hits.append(
                values[found] >= np.partition(values[eligible.shelf.slots], -10)[-10] - 1e-6
            )
        show(f"recall@10 of {len(ranker.catalogue.ids):,} items, {name}", np.mean(hits), "≥", 0.97)


def memory(service):
    """Megabytes, each shared page being counted once."""
    for fields in {}, {"filter": {"group": 3}}:
        wrk(service, seconds=2, **fields)
    return sum(worker.memory_full_info().pss for worker in service.worker_processes()) / 1e6


def main(folder, scratch, stack):
    postgres, redis, empty = (
        stack.enter_context(server()) for server in (Postgres, Redis, EmptyRoute)
    )

    def shop(name, items, on_postgres=True):
        servers = (
            {"database_url": postgres.new_database(), "redis_url": redis.url} if on_postgres else {}
        )
        return stocking.stock(Butfor(scratch / name, **servers), stocking.model(folder, items))

    shops = (
        shop("postgres", 100_000),
        shop("sqlite", 100_000, on_postgres=False),
        shop("million", 1_000_000),
    )
    for butfor in shops[0], shops[2]:
        recall(butfor)
    pg, sqlite, million = (
        with_recent_clicks(stack.enter_context(butfor.serve(patience=Settings().patience)))
        for butfor in shops
    )
    tenth = {"filter": {"group": 3}}
    runs = {
        "empty": lambda: wrk(empty),
        "empty, unchecked": lambda: wrk(empty, path="/unchecked"),
        "Postgres": lambda: wrk(pg),
        "SQLite": lambda: wrk(sqlite),
        "Postgres, filtered": lambda: wrk(pg, **tenth),
        "SQLite, filtered": lambda: wrk(sqlite, **tenth),
        "incremental": lambda: wrk(pg, objective="incremental"),
        "million": lambda: wrk(million),
        "empty, alone": lambda: wrk(empty, 1, seconds=2),
        "Postgres, alone": lambda: wrk(pg, 1, seconds=2),
        "SQLite, alone": lambda: wrk(sqlite, 1, seconds=2),
    }
    medians = np.median([[run() for run in runs.values()] for _ in range(ROUNDS)], axis=0)
    rates, p50s = (dict(zip(runs, column, strict=True)) for column in medians.T)
    print({name: f"{rates[name]:.0f}/s, p50 {p50s[name]:.0f} µs" for name in runs})
    for engine in "Postgres", "SQLite":
        show(f"{engine} / empty", rates[engine] / rates["empty"], "≥", 0.45)
        show(f"{engine}, filtered / empty", rates[f"{engine}, filtered"] / rates["empty"], "≥", 0.3)
        show(
            f"{engine}, p50 on one connection / empty",
            p50s[f"{engine}, alone"] / p50s["empty, alone"],
            "≤",
            6,
        )
    show("incremental / outcome", rates["incremental"] / rates["Postgres"], "≥", 0.7)
    show("a million items / 100,000", rates["million"] / rates["Postgres"], "≥", 0.7)
    show(
        "rows that went by the spool",
        sum(service.metric("spooled_rows_total") for service in (pg, sqlite, million)),
    )
    [(size,)] = shops[0].sql(
        "SELECT pg_total_relation_size('recommendations') / count(*) FROM recommendations"
    )
    show("bytes a recommendation", size)

    one = memory(million)
    million.kill()
    show("one worker at a million items, MB", one)
    show(
        "a second worker adds",
        memory(stack.enter_context(shops[2].serve(workers=2))) / one - 1,
        "≤",
        0.35,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch_folder, ExitStack() as servers_:
        main(Path(sys.argv[1]), Path(scratch_folder), servers_)
