"""A few days of a shop with every kind of row, and all that a user can see of its log."""

from pathlib import Path

import numpy as np
import polars as pl

from butfor.log.partitions import create_daily_partitions
from butfor.times import DAY, HOUR, MINUTE, rfc3339
from tests.support import logs
from tests.support.experiments import START, enrol

LAST = START // DAY * DAY + 4 * DAY  # the midnight after its days
OLDER_THAN = {"half": "28d", "all": "1d"}


def fill(butfor):
    """Each user has lists, clicks that name them or do not, orders that a file repeats, and a guest's cookie."""
    rng, users = np.random.default_rng(0), [f"u{n}" for n in range(40)]
    with butfor.opened() as (_, database):
        create_daily_partitions(database, START + DAY)  # so that the first day has no partition
    butfor.load("items", logs.catalogue())
    enrol(butfor, {user: ["holdout", "model"][n % 2] for n, user in enumerate(users)}, "--horizon", "3d")
    lists, events = [], []
    for n, at in enumerate(np.sort(rng.integers(START, LAST, 400)).tolist()):
        user, shown = users[n % 40], [f"i{k}" for k in rng.choice(logs.ITEMS, 3, replace=False)]
        sent_as = f"cookie {user}" if n % 7 == 0 else user
        lists.append(row := logs.recommendation(sent_as, shown, timestamp=at, explored=shown[: n % 2], experiment="e"))
        named = {"recommendation_id": row["recommendation_id"]}
        done = [("rendered", None, named)] * (n % 5 > 0) + [("click", shown[0], named if n % 2 else {})] * (n % 3 == 0)
        done += [("purchase", shown[0], {"order_id": f"o{n}", "value": 10 + n % 9})] * (n % 6 == 0)
        done += [("refund", None, {"order_id": f"o{n - 240}", "value": -5})] * (n % 24 == 0)
        for step, (type_, item_id, more) in enumerate(done, 1):
            events.append(logs.event(sent_as, type_, item_id, at + step * MINUTE, received_at=at + HOUR, **more))
    events.append(logs.event("u1", "click", "i1", START + 2 * DAY, received_at=START))  # from a fast clock
    logs.store(butfor, lists, events, links=[logs.link(f"cookie {user}", user, START + DAY) for user in users[::2]])

    columns = "user_id", "item_id", "type", "value", "order_id"
    repeated = [{name: e.get(name) for name in columns} | {"timestamp": rfc3339(e["timestamp"])} for e in events[::9]]
    butfor.load("events", pl.DataFrame(repeated).drop_nulls("item_id"))
    butfor.load("events", f"event_id,user_id,item_id,timestamp\nown,u3,only here,{rfc3339(START - 400 * DAY)}\n")
    times = [rfc3339(at) if at % 4 else None for at in rng.integers(START, LAST, 300).tolist()]
    butfor.load("impressions", logs.impressions(300).with_columns(timestamp=pl.Series(times), propensity=0.1))
    return butfor


def exports(butfor):
    return {kind: butfor.run("export", kind, "-") for kind in ("impressions", "events")}


def files(butfor):
    return sorted(path for path in Path(butfor.settings["home"], "archive").rglob("*") if path.is_file())


def archived(butfor, table):
    """As another tool reads it."""
    return pl.read_parquet(butfor.settings["home"] / "archive" / table / "**/*.parquet")
