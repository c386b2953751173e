"""A shop that has been running for a while, with something for each of the console's pages to show."""

import numpy as np
import polars as pl

from butfor.reports.stored import EVENTS, LIFT, PAST_LIFTS, PLACEMENTS, VISITORS
from butfor.times import DAY, HOUR, MINUTE, now
from tests.support import logs
from tests.support.experiments import START, purchase, start_unchecked

HOSTILE = "<script>document.title='run'</script>\"'&`"
PICTURE = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg'%3E%3Ccircle r='70'/%3E%3C/svg%3E"
PLACES = """
[home]
k = 8
max_per = { shelf = 2 }
pins = [{ item_id = "i7", position = 1 }]
boosts = [{ filter = { shelf = [3, 4] }, factor = 1.5, until = 2099-01-07T00:00:00Z }]

[search]
mode = "rerank"
"""


def experiment(butfor, name, rates, *flags, users=3000):
    """One that began a month ago, in whose arms people buy at these rates, for 15 on average."""
    rng, size = np.random.default_rng(0), 1 / len(rates)
    shares = {arm: size * (arm in rates) for arm in ("holdout", "baseline")}
    flags += "--holdout", shares["holdout"], "--baseline", shares["baseline"], "--planned-users", users
    start_unchecked(butfor, name, *flags)
    butfor.sql("UPDATE experiments SET started_at = started_at - :by WHERE name = :name", by=31 * DAY, name=name)
    enrolments, sales = [], []
    for n in range(users):
        user, arm, after = f"{name} {n}", list(rates)[n % len(rates)], n * 20 * DAY // users
        context = f'{{"device": "{rng.choice(["phone", "desk"])}"}}'
        enrolments.append(
            {"user_id": user, "experiment": name, "arm": arm, "enrolled_at": START + after, "context": context}
        )
        if rng.random() < rates[arm]:
            sales.append(purchase(user, after + HOUR, 10 + 10 * rng.random()))
    logs.store(butfor, events=sales, enrolments=enrolments)


def filled(butfor):
    """From a home that has `shoppers.trained`. Experiment `spring` has a verdict, `rehearsal` a false alarm, and `cart`
    has only just begun."""
    pictures = {"item_id": ["i7", "i8"], "image": [PICTURE, "https://pictures.invalid/8.png"], "value": [9.5, 20]}
    butfor.load("items", pl.DataFrame(pictures))
    butfor.load("items", pl.DataFrame({"item_id": [HOSTILE], "title": [HOSTILE], HOSTILE: [HOSTILE]}))
    butfor.run("placements", "apply", butfor.file(PLACES))
    butfor.run("backtest", "--last", "10d")
    butfor.run("drift")

    experiment(butfor, "rehearsal", {"model": 0.4, "holdout": 0.2}, "--aa", users=1000)
    butfor.run("experiment", "stop")
    rates = {"model": 0.3, "holdout": 0.2, "baseline": 0.27, "next": 0.3}
    experiment(
        butfor, "spring", rates, "--variant", "next:0.25:objective=incremental", "--segment", "device", users=6000
    )
    butfor.run("experiment", "stop")
    butfor.run("experiment", "start", "cart", "--placement", "cart", "--holdout", 0.5, "--traffic", 0.5)

    lists = [logs.recommendation(f"u{n}", ["i1", "i2"], n * HOUR // 2, placement="home") for n in range(1, 101)]
    lists.append(logs.recommendation(HOSTILE, ["i1"], placement=HOSTILE))
    clicks = [
        logs.event(row["user_id"], "click", "i1", row["timestamp"], recommendation_id=row["recommendation_id"])
        for row in lists[:100:4]
    ]
    faulty = [logs.event("u3", "view", "no such item", now() - MINUTE) for _ in range(40)]
    faulty += [logs.event(HOSTILE, HOSTILE, None, now() - MINUTE), logs.event("u1", "view", HOSTILE, now() - DAY)]
    held_out = {"user_id": "u2", "experiment": "cart", "arm": "holdout", "enrolled_at": now()}
    logs.store(butfor, lists, clicks + faulty, [held_out], [logs.link("cookie of u1", "u1")])
    return butfor


def has_all_reports(service):
    """Whether its reporter has been round once."""
    reports = LIFT, EVENTS, PLACEMENTS, PAST_LIFTS, VISITORS
    return all(service.metric("report_age_seconds", report=each.name) is not None for each in reports)
