"""A million items in Postgres: the first snapshot, the next night's, and an export.

python -m benchmarks.large_catalogue
"""

import tempfile

import polars as pl

from benchmarks.reporting import show
from benchmarks.synthetic import measured
from tests.support.butfor import Butfor
from tests.support.servers import Postgres

ITEMS = 1_000_000


def snapshot(night):
    """Each night one item in a hundred is replaced, and as many change their price."""
    n = pl.int_range(night * ITEMS // 100, ITEMS + night * ITEMS // 100)
    price = n % 90 + night * (n % 100 == 0) + 0.99
    return pl.select(item_id=pl.format("i{}", n), brand=pl.format("b{}", n % 500), price=price, size=n % 7)


def main(butfor):
    butfor.run("migrate")
    files = [butfor.file(snapshot(night), f"{night}.csv") for night in (0, 1)]
    for name, command in {
        "the first snapshot": ("import", "items", files[0], "--snapshot"),
        "the next": ("import", "items", files[1], "--snapshot"),
        "an export": ("export", "items", butfor.folder / "export.csv"),
    }.items():
        usage = measured(butfor, *command)
        show(f"{name}, seconds", usage.seconds)
        show(f"{name}, GB", usage.gigabytes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        main(Butfor(scratch, database_url=postgres.new_database()))
