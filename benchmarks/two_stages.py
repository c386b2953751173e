"""What the second stage costs: one service on Diginetica's 43,000 items, by turns on a released model and on today's.

python -m benchmarks.two_stages DATA CHECKOUT      # CHECKOUT is of release 0.1.0
"""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.against_checkout import FromCheckout
from benchmarks.large_shop import USERS
from benchmarks.real_logs import install
from benchmarks.reporting import show
from benchmarks.serving import wrk
from benchmarks.tasks import diginetica
from butfor.model import registry
from butfor.settings import Settings
from tests.support.butfor import Butfor
from tests.support.servers import Postgres, Redis, eventually

EVENTS, ROUNDS = 10, 7


def train_both(butfor, checkout, task):
    """Version 1 is the release's, and version 2 today's."""
    install(FromCheckout(checkout, butfor.folder), task).run("train")
    butfor.run("train", "--no-promote")
    assert [butfor.json("models", "show", version)["format"] for version in (1, 2)] == [1, 2]


def copy_models(source, target):
    target.settings["model_url"] = source.settings["home"] / "models"
    with source.opened() as (_, database), database.read() as connection:
        versions = registry.versions(connection)
    with target.opened() as (_, database), database.write() as connection:
        for each in versions:
            registry.register(connection, each.folder, each.manifest)


def as_clicks(task):
    task.events = task.events.with_columns(type=pl.lit("click"))
    return task


def with_sessions(service, task):
    """Every user has ten recent events, which are the start of a real session."""
    starts = task.events.group_by("user_id", maintain_order=True).agg(pl.col("item_id").head(EVENTS))["item_id"]
    sessions = [each for each in starts.to_list() if len(each) == EVENTS]
    for first in range(0, USERS, 1000):
        users = range(first, first + 1000)
        service.feedback(
            *(
                {"user_id": f"u{n}", "type": "click", "item_id": item}
                for n in users
                for item in sessions[n % len(sessions)]
            )
        )
    return service


def ratio(service):
    def rate(version, seconds=4):
        service.butfor.run("models", "promote", version)
        eventually(lambda: service.recommend()["model_version"] == version, 60)
        return wrk(service, seconds=seconds)[0]

    rate(1), rate(2)
    rates = np.array([[rate(1), rate(2)] for _ in range(ROUNDS)])
    print("requests a second, released and today's:", np.median(rates, axis=0).round())
    return np.median(rates[:, 1] / rates[:, 0])


def main(task, checkout, scratch, stack):
    train_both(embedded := Butfor(scratch / "embedded"), checkout, task)
    postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
    shared = Butfor(scratch / "shared", database_url=postgres.new_database(), redis_url=redis.url)
    shared.run("migrate")
    copy_models(embedded, install(shared, task))
    for name, butfor in {"SQLite": embedded, "Postgres and Redis": shared}.items():
        with butfor.serve(patience=Settings().patience) as service:
            show(f"{name}, today's model / the released", ratio(with_sessions(service, task)), "≥", 0.6)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        main(as_clicks(diginetica(Path(sys.argv[1]))), Path(sys.argv[2]).resolve(), Path(folder), servers)
