"""`butfor train` on a million items and ten million events, among them a bot's and a best seller's.

python -m benchmarks.large_training FOLDER [SHARE]      # the shop is kept there; SHARE 0.1 makes one a tenth the size
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.reporting import show
from benchmarks.synthetic import measured
from butfor.times import DAY, MINUTE, now
from tests.support.butfor import Butfor

ITEMS, EVENTS, USERS = 1_000_000, 10_000_000, 700_000
AISLE, VISIT = 500, 5  # items and events in each


def skewed(rng, count, size, power=2.5):
    """Numbers below `count`, the low ones far more often."""
    return (count * rng.random(size) ** power).astype(np.int64)


def catalogue(items):
    rng, n = np.random.default_rng(0), np.arange(items)
    words = {f"w{k}": skewed(rng, 20_000, items) for k in range(3)}
    frame = pl.DataFrame({"n": n, "aisle": n // AISLE, "brand": skewed(rng, 5000, items), **words})
    return frame.select(
        item_id=pl.format("i{}", "n"),
        title=pl.format("kind{} w{} w{} w{}", "aisle", *words),
        category=pl.format("c{}", "aisle"),
        brand=pl.format("b{}", "brand"),
        value=pl.col("n") % 90 + 0.99,
    )


def events(count, users, items):
    """Over half a year. A visit keeps to one aisle, which is mostly one of its person's three."""
    rng, visits, aisles = np.random.default_rng(1), count // VISIT, items // AISLE
    user = np.where(rng.random(visits) < 0.02, 0, skewed(rng, users, visits, 1.5))  # the first is a bot
    theirs = skewed(rng, aisles, (users, 3), 1.5)[user, rng.integers(3, size=visits)]
    aisle = np.where((rng.random(visits) < 0.8) & (user > 0), theirs, rng.integers(aisles, size=visits))
    item = aisle.repeat(VISIT) * AISLE + skewed(rng, AISLE, count)
    item[rng.random(count) < 0.02] = 0  # the best seller
    started = now() - np.sort(rng.integers(DAY, 180 * DAY, visits))[::-1]
    at = started.repeat(VISIT) + np.tile(np.arange(VISIT), visits) * MINUTE
    return pl.DataFrame({"user": user.repeat(VISIT), "item": item, "at": at, "lot": rng.random(count)}).select(
        user_id=pl.format("u{}", "user"),
        item_id=pl.format("i{}", "item"),
        type=pl.when(pl.col("lot") < 0.05).then(pl.lit("purchase")).otherwise(pl.lit("click")),
        timestamp=pl.col("at").cast(pl.Datetime("us", "UTC")),
    )


def shop(folder, share=1.0):
    """On SQLite. It is made once."""
    butfor, items = Butfor(folder / f"shop-{share:g}"), int(ITEMS * share)
    if not (done := butfor.folder / "done").exists():
        log = events(int(EVENTS * share), int(USERS * share), items)
        for kind, rows in ("items", catalogue(items)), ("events", log):
            rows.write_parquet(path := butfor.folder / f"{kind}.parquet")
            usage = measured(butfor, "import", kind, path)
            show(f"importing the {kind}, seconds", usage.seconds)
            show(f"importing the {kind}, GB", usage.gigabytes)
        done.touch()
    return butfor


def main(butfor):
    usage = measured(butfor, "train", "--json")
    show("auto, minutes", usage.seconds / 60, "≤", 20)
    show("auto, GB", usage.gigabytes, "≤", 8)
    print(json.loads(usage.output)["counts"])


if __name__ == "__main__":
    main(shop(Path(sys.argv[1]), *map(float, sys.argv[2:])))
