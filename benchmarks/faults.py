"""Faults under load, at 100,000 items; and how soon a change reaches the answers.

python -m benchmarks.faults FOLDER      # the trained model is kept there
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks import large_shop
from benchmarks.reporting import show
from butfor.settings import Settings
from tests.support.butfor import Butfor
from tests.support.load import traffic
from tests.support.servers import Postgres, Redis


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


def main(butfor, trained, postgres, redis):
    large_shop.install(butfor, trained)
    second = large_shop.publish(butfor, trained)
    with butfor.serve(workers=2, patience=Settings().patience) as service:
        with traffic(service, 32) as seen:
            seen.more(1000)
            postgres.kill()
            time.sleep(4)
            postgres.start()
            service.drained()
            with postgres.frozen():
                time.sleep(4)
            service.drained()
            redis.kill()
            for command, obeys in (
                (["models", "promote", second], lambda answer: answer["model_version"] == second),
                (["pause"], lambda answer: answer["arm"] == "baseline"),
                (["resume"], lambda answer: answer["arm"] == "model"),
                (["experiment", "start", "e", "--holdout", 0.999999], lambda answer: answer["arm"] == "holdout"),
            ):
                show(
                    f"seconds until `{command[0]}` is obeyed",
                    seconds_until_obeyed(seen, butfor, command, obeys),
                    "≤",
                    2,
                )
        service.drained()
        seen.assert_all_stored_once(butfor)
        show("requests, all stored exactly once", len(seen.answers) + len(seen.event_ids))
        show("rows that went by the spool", service.metric("spooled_rows_total"))
        show("failed", len(seen.failures), "≤", 0)
        show("slowest answer, seconds", seen.slowest, "≤", 1)

        with traffic(service, 32) as seen:
            seen.more(1000)
            service.worker_processes()[0].kill()
            seen.more(1000)
        service.drained()
        stored = {id_ for (id_,) in butfor.sql("SELECT recommendation_id FROM recommendations")}
        show("answers lost to kill -9", len({a["recommendation_id"] for a in seen.answers} - stored), "≤", 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as database, Redis() as cache:
        shop = Butfor(scratch, database_url=database.new_database(), redis_url=cache.url)
        main(shop, large_shop.model(Path(sys.argv[1]), 100_000), database, cache)
