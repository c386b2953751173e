"""Records what this release stores, for every later one to open.

python -m tests.releases.record 0.9.0      # once for each release that changes a format
"""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import polars as pl

from butfor.log.writer import LogEntries
from butfor.people.erasure import erase
from butfor.times import HOUR, now
from butfor_service.journal import spool
from tests.support import logs, shoppers
from tests.support.butfor import Butfor
from tests.support.experiments import planted
from tests.support.servers import Postgres, program

EXPORTS = "impressions", "events", "items", "users", "enrolments", "links"


def observed(butfor):
    """What a user can see of what is stored. Histories fade, so lists are as of the time of the recording."""
    seen = {f"{kind}.csv": butfor.run("export", kind, "-") for kind in EXPORTS}
    clock = butfor.folder / "recorded_at"
    with patch("butfor.serving.campaign.now", (lambda: int(clock.read_text())) if clock.exists() else now):
        for objective in "outcome", "incremental":
            seen[f"{objective}.csv"] = butfor.run("recommend", "--k", 2, "--objective", objective)
    return seen


def fill(butfor):
    butfor.run("migrate")
    butfor.load("items", logs.catalogue(8))
    butfor.load("users", "user_id,club\n" + "".join(f"u{n},{'ab'[n % 2]}\n" for n in range(12)))
    butfor.load("impressions", logs.impressions(200, users=10, items=8))
    lists = [
        logs.recommendation(f"u{n % 10}", [f"i{n % 4}"], 3 * HOUR * (n + 1), [f"i{n % 4}"], eligible=8)
        for n in range(80)
    ]
    sales = [logs.event(r["user_id"], "purchase", f"i{n % 8}", r["timestamp"], value=9.5) for n, r in enumerate(lists)]
    logs.store(butfor, lists, sales)
    butfor.load("events", shoppers.events(range(100)).with_columns(pl.col("item_id").str.head(3)))
    planted(butfor, 1, users=20)
    butfor.run("experiment", "stop", "--keep", "model")
    butfor.load("events", "user_id,anonymous_id,item_id\n,cookie,i1\nu1,cookie,i2\nu2,cookie,i3\n")
    butfor.run("train")
    assert butfor.json("models", "show")["blends"]["outcome"]["signals"]
    terms = "--variant", "next:0.2:model=1", "--placement", "cart", "--segment", "club", "--stop-if-worse"
    butfor.run("experiment", "start", "running", "--traffic", 0.1, *terms)
    butfor.run("experiment", "ramp", "running", 0.5)
    butfor.file(butfor.run("experiment", "list", "--json"), "experiments.json")
    butfor.load("items", "item_id,side\nnewer than the model,odd\n")
    butfor.load("items", "item_id,alias_ids,blocked\ni1,small|large,\ni7,,true\n")
    butfor.load("events", "user_id,item_id,order_id,quantity,price\nu1,small,o1,2,4.5\n")
    logs.store(butfor, [], [logs.event("u1", "purchase", "i1", now(), order_id="o1", value=9, by_webhook=True)])
    for position in 1, 2:
        rules = f'[email]\nk = 3\nattribution_window = "1s"\npins = [{{item_id = "i2", position = {position}}}]'
        butfor.run("placements", "apply", butfor.file(rules))
        butfor.run(
            "recommend", "--placement", "email", "--log", "june", "--users", butfor.file(f"user_id\nu{position}")
        )
    butfor.file(butfor.run("placements", "show"), "placements.toml")
    time.sleep(1)  # for those windows to close
    with patch("butfor.catalogue.loading.CHANGES_A_CHECKPOINT", 1):
        assert butfor.json("archive", "--older-than", "8d")["recommendations"]
    with butfor.opened() as (_, database), database.write() as connection:
        erase(connection, "u9")
    spool.prepare(butfor.settings["home"])
    spooled = [
        logs.event(user_id, "click", "i1", now() - HOUR, event_id=f"spooled {user_id}") for user_id in ("u1", "u9")
    ]
    spool.Spool(butfor.settings["home"]).add(LogEntries(events=spooled, links=[logs.link("spooled", "u1")]))


def record(butfor, path):
    fill(butfor)
    butfor.file(str(now()), "recorded_at")
    for name, content in observed(butfor).items():
        butfor.file(content, name)
    if url := butfor.settings.get("database_url"):
        dump = [
            program("pg_dump", "apt-get install postgresql"),
            "--no-owner",
            "--file",
            butfor.folder / "dump.sql",
            url,
        ]
        subprocess.run(dump, check=True)
    for lock in butfor.folder.glob("home/*.lock"):
        lock.unlink()
    (butfor.folder / "file.csv").unlink()
    shutil.make_archive(path, "gztar", butfor.folder)


if __name__ == "__main__":
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        record(Butfor(Path(scratch, "sqlite")), here / f"{sys.argv[1]}-sqlite")
        record(
            Butfor(Path(scratch, "postgres"), database_url=postgres.new_database()), here / f"{sys.argv[1]}-postgres"
        )
