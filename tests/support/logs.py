"""Small logs with a plain truth: even users like even items, and odd users odd ones."""

import json
import uuid
from itertools import count

import numpy as np
import polars as pl

from butfor.catalogue.catalogue import Catalogue
from butfor.database.rows import to_json
from butfor.log.links import link_row
from butfor.log.writer import LogEntries, append
from butfor.times import HOUR, now
from butfor_trainer.data.reading import build_dataset

USERS, ITEMS = 60, 30
_KEYS = map((uuid.uuid4().hex[:20] + "{:012x}").format, count())  # in order, as samples are drawn by it


def impressions(rows=3000, uniform=0.3, seed=0, users=USERS, items=ITEMS):
    rng = np.random.default_rng(seed)
    user, item = rng.integers(users, size=rows), rng.integers(items, size=rows)
    return pl.DataFrame(
        {
            "user_id": [f"u{n}" for n in user],
            "item_id": [f"i{n}" for n in item],
            "reward": (rng.random(rows) < np.where(user % 2 == item % 2, 0.6, 0.05)).astype(int),
            "source": np.where(rng.random(rows) < uniform, "uniform", "control"),
        }
    )


def catalogue(items=ITEMS):
    numbers = range(items)
    sides = ["odd" if n % 2 else "even" for n in numbers]
    return pl.DataFrame({"item_id": [f"i{n}" for n in numbers], "side": sides, "price": list(numbers)})


def as_catalogue():
    described = catalogue().to_dicts()
    return Catalogue().changed([(row.pop("item_id"), {"attributes": row}) for row in described])


def as_file_rows(rows):
    return rows.with_columns(pl.lit(None).alias(name) for name in ("position", "propensity", "arm") if name not in rows)


def as_dataset(rows, **more):
    return build_dataset([as_file_rows(rows)], **more)


def evens(item_ids):
    return sum(int(item_id[1:]) % 2 == 0 for item_id in item_ids)


def trained(butfor, method="cause-prod-c"):
    butfor.load("items", catalogue())
    butfor.load("impressions", impressions())
    butfor.run("train", "--method", method)
    return butfor


def recommendation(user_id, items, ago=2 * HOUR, explored=(), request=None, **columns):
    """A row as the service would have logged it."""
    at, marks = columns.pop("timestamp", now() - ago), [item in explored for item in items]
    arrays = {"item_id": items, "score": [None] * len(items), "explored": marks}
    return {
        "recommendation_id": next(_KEYS),
        "timestamp": at,
        "user_id": user_id,
        "arm": "model",
        "request": to_json(request or {}),
        "ranker": "model",
        "objective": "outcome",
        "calibrated": False,
        "epsilon": 0.1,
        "mode": "slot",
        "eligible": ITEMS,
        "pooled": False,
        "catalogue_revision": 1,
        "items": to_json(arrays | {"propensity": [0.5] * len(items)}),
        **columns,
    }


def drawn(user_id, possible, chances, shown=0, **columns):
    """The row of a request that could have got a trial, and got `possible[shown]`. The first is the ranked list."""
    columns = {"epsilon": max(round(1 - sum(chances), 12), 0), "mode": "slate", "model_version": 1} | columns
    row = recommendation(user_id, possible[shown], explored=possible[shown] if shown else (), **columns)
    propensities = [
        row["epsilon"] / row["eligible"]
        + sum(chance for other, chance in zip(possible, chances, strict=True) if other[place] == item)
        for place, item in enumerate(possible[shown])
    ]
    fields = {"propensity": propensities, "possible": possible, "chances": chances} | ({"trial": True} if shown else {})
    return row | {"items": to_json(json.loads(row["items"]) | fields)}


def event(user_id, type_, item_id, at, **columns):
    row = {"user_id": user_id, "type": type_, "item_id": item_id, "timestamp": at}
    return {"event_id": next(_KEYS), "received_at": now(), **row, **columns}


def link(anonymous_id, user_id, at=None):
    return link_row(anonymous_id, user_id, at or now(), at or now())


def store(butfor, recommendations=(), events=(), enrolments=(), links=()):
    with butfor.opened() as (_, database), database.write() as connection:
        append(connection, LogEntries(list(recommendations), list(enrolments), list(events), list(links)))


def clicks(user_id, *numbers, **more):
    return [{"user_id": user_id, "type": "click", "item_id": f"i{n}", **more} for n in numbers]


def age(butfor, by):
    """As if all that is stored had happened so much earlier, the training of each version too."""
    butfor.sql("UPDATE recommendations SET timestamp = timestamp - :by", by=by)
    butfor.sql("UPDATE events SET timestamp = timestamp - :by, received_at = received_at - :by", by=by)
    butfor.sql("UPDATE batches SET published_at = published_at - :by", by=by)
    for version, text in butfor.sql("SELECT version, manifest FROM models"):
        manifest = json.loads(text)
        manifest["watermark"] -= by
        butfor.sql("UPDATE models SET manifest = :text WHERE version = :n", text=json.dumps(manifest), n=version)


def explored(rows, ago, items=ITEMS):
    """The lists and the clicks of a service that drew each of these impressions at random, one to a list."""
    lists, events = [], []
    for user_id, item_id, reward in rows.select("user_id", "item_id", "reward").iter_rows():
        arrays = to_json({"item_id": [item_id], "explored": [True], "propensity": [1 / items]})
        lists.append(row := recommendation(user_id, [], ago, eligible=items) | {"items": arrays})
        if reward:
            named = {"recommendation_id": row["recommendation_id"], "received_at": row["timestamp"]}
            events.append(event(user_id, "click", item_id, row["timestamp"], **named))
    return lists, events


def noise(rows, rate=0.3, **sizes):
    """Impressions whose rewards nothing predicts."""
    return impressions(rows, **sizes).with_columns(reward=(np.random.default_rng(rows).random(rows) < rate).astype(int))
