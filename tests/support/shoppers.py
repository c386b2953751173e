"""A log of events with plain habits.

Items come in ranges of ten, which share a word of their titles. On a visit a user views three items of one range, each
the one after the last, and then buys their staple together with something of that range.
"""

import numpy as np
import polars as pl

from butfor.times import DAY, MINUTE, now

ITEMS = 300  # too many to be scored whole, so that lists depend on retrieval


def catalogue():
    numbers = range(ITEMS)
    titles = [f"{['Red', 'Blue', 'Green'][n % 3]} range{n // 10} thing" for n in numbers]
    return pl.DataFrame({"item_id": [f"i{n}" for n in numbers], "title": titles, "shelf": [n % 50 for n in numbers]})


def staple(user):
    return f"i{user * 7 % ITEMS}"


def ranges(item_ids):
    return [int(item_id[1:]) // 10 for item_id in item_ids]


def events(users=range(200), visits=4, days_ago=1, seed=0):
    rng, rows, end = np.random.default_rng(seed), [], now() - days_ago * DAY
    for user in users:
        for visit in range(visits):
            at, first = end - (10 * visit + rng.integers(10)) * DAY, rng.integers(ITEMS)
            browsed = [f"i{first // 10 * 10 + (first + n) % 10}" for n in (0, 1, 2, rng.integers(10))]
            rows += [(f"u{user}", item, "view", at + n * MINUTE, None) for n, item in enumerate(browsed[:3])]
            order = f"{seed}-{user}-{visit}"
            rows += [(f"u{user}", item, "purchase", at + 5 * MINUTE, order) for item in (staple(user), browsed[3])]
    return pl.DataFrame(rows, ["user_id", "item_id", "type", "timestamp", "order_id"], orient="row")


def trained(butfor):
    butfor.load("items", catalogue())
    butfor.load("events", events())
    butfor.run("train")
    return butfor


def firsts(butfor, users):
    file = butfor.file(pl.DataFrame({"user_id": [f"u{n}" for n in users]}))
    return butfor.csv("recommend", "--users", file, "--k", 1)["item_id"].to_list()
