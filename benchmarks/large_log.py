"""Ten million impressions of 70,000 users and 10,000 items in Postgres: importing, training, drift.

python -m benchmarks.large_log
"""

import json
import tempfile
import time
from pathlib import Path

import polars as pl
import psycopg

from benchmarks.reporting import show
from benchmarks.synthetic import impressions, measured
from butfor.files.writer import write_table
from tests.support.butfor import Butfor
from tests.support.servers import Postgres

ROWS, USERS, ITEMS = 10_000_000, 70_000, 10_000


def bare_copy(butfor, folder):
    """The same rows into the same table. COPY cannot make up a key, so its file has one."""
    keyed = pl.scan_csv(folder / f"{ROWS}.csv").with_row_index("line").with_columns(batch_id=1)
    keyed.sink_csv(folder / "keyed.csv")
    columns = ", ".join(keyed.collect_schema())
    started = time.monotonic()
    with (
        psycopg.connect(butfor.settings["database_url"]) as connection,
        connection.cursor().copy(f"COPY imported_impressions ({columns}) FROM STDIN (FORMAT csv, HEADER)") as copy,
        (folder / "keyed.csv").open("rb") as file,
    ):
        while block := file.read(1 << 20):
            copy.write(block)
    return time.monotonic() - started


def main(folder, postgres):
    def fresh(name):
        butfor = Butfor(folder / name, database_url=postgres.new_database())
        butfor.run("migrate")
        return butfor

    shops, imports = {rows: fresh(str(rows)) for rows in (ROWS // 10, ROWS)}, {}
    for rows, butfor in shops.items():
        write_table(folder / f"{rows}.csv", impressions(rows, USERS, ITEMS))
        imports[rows] = measured(butfor, "import", "impressions", folder / f"{rows}.csv")
    show("import, seconds", imports[ROWS].seconds)
    show("import / bare COPY", imports[ROWS].seconds / bare_copy(fresh("copy"), folder), "≤", 4)
    show("import, GB", imports[ROWS].gigabytes, "≤", 1)
    [(size,)] = shops[ROWS].sql("SELECT pg_total_relation_size('imported_impressions')")
    show("bytes a row", size / ROWS)

    small, large = (measured(butfor, "train", "--json") for butfor in shops.values())
    show("train, seconds", large.seconds, "≤", 600)
    show("train, GB", large.gigabytes, "≤", 4)
    show("train, time against one million rows", large.seconds / small.seconds, "≤", 12)
    show("held-out AUC", json.loads(large.output)["metrics"]["auc"])

    write_table(folder / "recent.csv", impressions(100_000, USERS, ITEMS, seed=1))
    shops[ROWS].run("import", "impressions", folder / "recent.csv")
    drift = measured(shops[ROWS], "drift", "--json")
    found = json.loads(drift.output)
    show("drift, seconds", drift.seconds, "≤", 60)
    print({kind: {side: each["drifted"] for side, each in found[kind].items()} for kind in ("exposure", "drift")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as server:
        main(Path(scratch), server)
