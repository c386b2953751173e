"""A small made-up shop: its files, its placements, and the requests that its visitors make."""

import numpy as np
import polars as pl

MINUTE = 60_000_000
DAY = 24 * 60 * MINUTE
ITEMS = 400  # too many to be scored whole, so that lists depend on retrieval
USERS = 300

PLACEMENTS = """
[home]
k = 8
exclude_seen = ["purchase"]
max_per = { brand = 2 }
include = ["title", "value"]
pins = [{ item_id = "i7", position = 2 }, { item_id = "i8", position = 3, until = 2020-01-01T00:00:00Z }]
boosts = [{ filter = { tags = ["sale"] }, factor = 1.5 }]

[similar]
same = ["category"]
attribution_window = "2h"

[cart]
k = 4
objective = "incremental_value"
filter = { value = { lte = 30 } }
exclude = ["i1", "i2"]

[buy-again]
only_seen = ["purchase"]

[search]
mode = "rerank"
k = 5
explore = true
max_per = { brand = 1 }
"""


def items():
    rows = [
        {
            "item_id": f"i{n}",
            "title": f"{['Red', 'Blue', 'Green'][n % 3]} range{n // 10} thing",
            "brand": f"brand{n % 7}",
            "category": f"aisle{n // 50}",
            "tags": "sale|new" if n % 11 == 0 else "new" if n % 5 == 0 else None,
            "value": 3 + n * 37 % 60,
            "available": n % 41 != 40,
            "alias_ids": f"sku{n}" if n % 9 == 0 else None,
        }
        for n in range(ITEMS)
    ]
    return pl.DataFrame(rows)


def users():
    return pl.DataFrame({"user_id": [f"u{n}" for n in range(USERS)], "club": ["ab"[n % 2] for n in range(USERS)]})


def events(end):
    """Visits of three views and an order, with some guests, aliases, refunds and an item that no catalogue lists."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(USERS):
        for visit in range(4):
            at = end - int(10 * visit + 1 + rng.integers(9)) * DAY - int(rng.integers(DAY))
            first = int(rng.integers(ITEMS))
            browsed = [first // 10 * 10 + (first + step) % 10 for step in range(4)]
            who = {"user_id": f"u{user}", "anonymous_id": f"cookie{user}" if user % 10 == 0 else None}
            for step, item in enumerate(browsed[:3]):
                item_id = f"sku{item}" if item % 9 == 0 else f"i{item}"
                rows.append({**who, "item_id": item_id, "type": "view", "timestamp": at + step * MINUTE})
            order = {**who, "type": "purchase", "order_id": f"{user}-{visit}", "timestamp": at + 5 * MINUTE}
            rows.append({**order, "item_id": f"i{user * 7 % ITEMS}", "value": 12.5})
            rows.append({**order, "item_id": f"i{browsed[3]}" if user else "unlisted", "value": 20.0})
            if rng.random() < 0.05:
                rows.append({**order, "item_id": f"i{browsed[3]}", "value": -20.0, "timestamp": at + 60 * MINUTE})
    return pl.DataFrame(rows, infer_schema_length=None)


def likes(user, item):
    return item % 4 == user % 4


def impressions(end, rows, seed):
    rng = np.random.default_rng(seed)
    user = rng.integers(USERS + 10, size=rows)
    item = rng.integers(ITEMS + 10, size=rows)
    columns = {
        "user_id": [f"u{n}" for n in user],
        "item_id": [f"i{n}" for n in item],
        "reward": (rng.random(rows) < np.where(likes(user, item), 0.6, 0.05)).astype(int),
        "source": np.where(rng.random(rows) < 0.4, "uniform", "control"),
        "timestamp": end - rng.integers(20 * DAY, size=rows),
    }
    return pl.DataFrame(columns)


def request_kinds(rng):
    """The fields of every kind of request, with items drawn afresh."""

    def drawn(count):
        return [f"i{n}" for n in rng.integers(ITEMS + 5, size=count)]

    def pinned(position):
        return {"item_id": f"i{position}{rng.integers(10)}", "position": position}

    sale = {"filter": {"tags": "sale"}, "factor": 3}
    buried = {"filter": {"brand": ["brand1", "brand2"]}, "factor": 0.2}
    return [
        {},
        {"explain": True, "basket": [*drawn(2), "sku9"]},
        {"k": 3, "objective": "incremental", "explain": True},
        {"k": 40, "objective": "incremental_value", "boosts": [sale]},
        {"placement": "home"},
        {"placement": "home", "k": 5, "exclude": drawn(80), "explain": True},
        {"placement": "similar", "similar_to": drawn(1)[0], "explain": True},
        {"similar_to": "sku18", "boosts": [buried], "max_per": {"category": 3}},
        {"placement": "cart", "basket": drawn(3), "filter": {"brand": {"not": ["brand3"]}}},
        {"placement": "buy-again"},
        {"placement": "search", "candidates": [*drawn(12), "sku9", "i9", "unknown"], "include": ["title"]},
        {"mode": "rerank", "candidates": drawn(20), "blend": 0.8, "pins": [pinned(1)], "boosts": [sale]},
        {"placement": "not stored", "candidates": drawn(30), "exclude_seen": ["view"]},
        {"ranker": "popular", "boosts": [sale, buried], "explain": True},
        {"ranker": "popular", "max_per": {"brand": 1}, "pins": [pinned(2)]},
        {"ranker": "recent", "k": 6, "max_per": {"category": 2}, "explain": True},
        {"baseline": drawn(6), "explain": True},
        {"max_per": {"category": 1, "tags": 1}, "pins": [pinned(1), pinned(10)]},
        {"filter": {"category": "aisle2", "value": {"gt": 10, "lt": 40}}, "explore": False},
        {"filter": {"no such attribute": 1}},
        {"test": True, "include": ["brand", "tags"]},
    ]
