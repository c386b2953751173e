"""Lift for a million enrolled users and ten million events in Postgres, and scrapes meanwhile.

python -m benchmarks.lift_speed
"""

import json
import tempfile
import time

from benchmarks.reporting import show
from benchmarks.synthetic import measured
from butfor.log.tables import events
from butfor.times import DAY
from tests.support.butfor import Butfor
from tests.support.experiments import START, enrol
from tests.support.servers import Postgres

USERS, EVENTS = 1_000_000, 10_000_000


def fill(butfor):
    """A tenth of the events are purchases, in orders, and one in fifty of those is refunded."""
    enrol(butfor, {})
    butfor.sql(f"""
        INSERT INTO enrolments
        SELECT 'u' || n, 'e', CASE WHEN random() < 0.5 THEN 'holdout' ELSE 'model' END,
               {START} + n * {25 * DAY // USERS}::bigint
        FROM generate_series(0, {USERS - 1}) n""")
    with butfor.opened() as (_, database), database.write() as connection:
        for index in events.indexes:
            index.drop(connection)
        connection.exec_driver_sql(f"""
            INSERT INTO events
                (event_id, timestamp, received_at, user_id, item_id, type, value, order_id)
            SELECT lpad(n::text, 12, '0'), {START - 10 * DAY} + n * {40 * DAY // EVENTS}::bigint, 0,
                   'u' || floor(random() * {USERS})::int, 'i' || mod(n, 9973),
                   CASE WHEN mod(n, 10) = 0 THEN 'purchase' ELSE 'click' END,
                   CASE WHEN mod(n, 500) = 0 THEN -20
                        WHEN mod(n, 10) = 0 THEN 20 / (0.01 + random()) END,
                   CASE WHEN mod(n, 500) = 0 THEN n - 10 WHEN mod(n, 10) = 0 THEN n END
            FROM generate_series(1, {EVENTS}) n""")
        for index in events.indexes:
            index.create(connection)
        connection.exec_driver_sql("ANALYZE")


def main(butfor):
    butfor.run("migrate")
    fill(butfor)
    lift = measured(butfor, "lift", "--json")
    show("users", sum(arm["users"] + arm["pending"] for arm in json.loads(lift.output)["arms"].values()))
    show("lift, seconds", lift.seconds, "≤", 30)
    show("lift, GB", lift.gigabytes, "≤", 1)
    with butfor.serve() as service:
        waits, arrived, deadline = [], False, time.monotonic() + 300
        while not arrived and time.monotonic() < deadline:
            started = time.monotonic()
            arrived = service.metric("lift_absolute") is not None
            waits.append(time.monotonic() - started)
            time.sleep(0.1)
    assert arrived
    show(f"slowest of {len(waits)} scrapes while it was being worked out, seconds", max(waits))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        main(Butfor(scratch, database_url=postgres.new_database()))
