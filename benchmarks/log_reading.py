"""Reading the log through SQL that each source answers, against one lazy Polars scan that holds the rules.

python -m benchmarks.log_reading

The lazy scan here is its best case: the columns, the period, the types and the ids are pushed down to the database by
hand, and Postgres copies its rows out in bulk. The docstring of `butfor/log/scan.py` quotes the result.
"""

import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
from polars.io.plugins import register_io_source
from sqlalchemy import func, select

from butfor.database.changesets import HIDDEN
from butfor.database.database import Database
from butfor.database.frames import read_in_bulk, schema_of, write_frame
from butfor.database.schema import changesets
from butfor.log import tables
from butfor.log.history import CLOCK_SLACK
from butfor.log.reader import LogReader
from butfor.log.views import dated, events, of_types, refunds, spellings
from butfor.times import DAY, now
from tests.support.butfor import Butfor
from tests.support.servers import Postgres

EVENTS, USERS, ITEMS, ROUNDS = 300_000, 30_000, 2000, 3
TRAINING = "user_id", "item_id", "type", "value", "timestamp", "order_id", "recommendation_id", "received_at"
SALE = "user_id", "item_id", "timestamp", "value", "order_id"
ORDERS = [f"o{n}" for n in range(0, 2000, 100)]
STORED = tables.events.c


def fill(butfor):
    """Thirty days of clicks, and of purchases that are a tenth as many."""
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(now() - 32 * DAY, now() - 2 * DAY, EVENTS))
    number = pl.int_range(pl.len())
    is_sale = number % 10 == 0
    rows = pl.DataFrame({"timestamp": times, "received_at": times}).with_columns(
        event_id=number.cast(pl.String).str.zfill(32),
        user_id="u" + pl.Series(rng.integers(USERS, size=EVENTS)).cast(pl.String),
        item_id="i" + pl.Series(rng.integers(ITEMS, size=EVENTS)).cast(pl.String),
        type=pl.when(is_sale).then(pl.lit("purchase")).otherwise(pl.lit("click")),
        value=pl.when(is_sale).then(20.0),
        order_id=pl.when(is_sale).then(pl.format("o{}", number)),
    )
    butfor.run("migrate")
    with butfor.opened() as (_, database), database.write() as connection:
        write_frame(connection, tables.events, rows)
        connection.exec_driver_sql("ANALYZE")


def lazy_events(log, *pushed_down):
    """The events of both sources as one LazyFrame, with the rules of `views.events` applied once, in Polars."""

    def from_database(columns, predicate, *_):
        query = select(*STORED[tuple(columns)]).where(*pushed_down)
        for frame in read_in_bulk(log.connection, query, {}):
            yield frame if predicate is None else frame.filter(predicate)

    parts = [register_io_source(from_database, schema=schema_of(select(tables.events)))]
    root = Path(log.connection.get_execution_options()["archive_url"])
    if paths := log.connection.scalars(select(tables.archive_files.c.path).filter_by(kind="events")).all():
        archived = pl.scan_parquet([root / path for path in paths], hive_partitioning=False)
        parts.append(archived.with_columns(pl.col("timestamp", "received_at").to_physical()))
    hidden = log.connection.scalars(select(changesets.c.id).where(HIDDEN)).all()
    sent, received = pl.col("timestamp"), pl.col("received_at")
    return (
        pl.concat(parts)
        .filter((sent <= log.until) | (received <= log.until), ~pl.col("batch_id").fill_null(0).is_in(hidden))
        .with_columns(timestamp=pl.when(sent > received + CLOCK_SLACK).then(received).otherwise(sent))
    )


def typed(name):
    """The same condition on an event's type for the database and for Polars."""
    return func.lower(STORED.type).in_(spellings([name])), pl.col("type").str.to_lowercase() == name


def by_sql(log, question, since):
    period = dated(since, log.until)
    if question == "training's events":
        return pl.concat(log.scan(select(*events.c[TRAINING]).where(period, events.c.item_id.is_not(None))).in_bulk())
    if question == "lift's sales":
        return pl.concat(log.scan(select(*events.c[SALE]).where(period, of_types(["purchase"]) | refunds())).in_bulk())
    if question == "counts by item":
        return log.scan(select(events.c.item_id, func.count().label("n")).where(of_types(["click"]))).totals()
    if question == "the newest event":
        return log.scan(select(func.max(events.c.sent_time).label("n")).where(events.c.sent_time <= log.until)).totals()
    return log.scan(select(*events.c[SALE]).where(events.c.order_id.in_(ORDERS))).collect()


def by_lazy_scan(log, question, since):
    period = pl.col("timestamp").is_between(since, log.until)
    if question == "training's events":
        rows = lazy_events(log, STORED.timestamp >= since).filter(period).drop_nulls("item_id").select(TRAINING)
    elif question == "lift's sales":
        in_sql, in_polars = typed("purchase")
        rows = lazy_events(log, STORED.timestamp >= since, in_sql | (STORED.value < 0))
        rows = rows.filter(period, in_polars | (pl.col("value") < 0)).select(SALE)
    elif question == "counts by item":
        in_sql, in_polars = typed("click")
        rows = lazy_events(log, in_sql).filter(in_polars, pl.col("value").fill_null(0) >= 0).group_by("item_id").len()
    elif question == "the newest event":
        rows = lazy_events(log).select(pl.max("timestamp"))
    else:
        rows = lazy_events(log, STORED.order_id.in_(ORDERS))
        rows = rows.filter(pl.col("order_id").is_in(ORDERS)).select(SALE)
    return rows.collect(engine="streaming")


QUESTIONS = "training's events", "lift's sales", "counts by item", "the newest event", "twenty orders"


def cpu_seconds(backend):
    """This process's, and its Postgres backend's if it has one."""
    return time.process_time() + (backend and int(Path(f"/proc/{backend}/schedstat").read_text().split()[0]) / 1e9)


def measure(settings, read):
    """For each question: the rows, the least CPU time of ROUNDS, and how far the first round raised the peak memory."""
    results = {}
    with Database.open(settings).read() as connection:
        backend = 0
        if connection.dialect.name == "postgresql":
            connection.exec_driver_sql("SET max_parallel_workers_per_gather = 0")  # so that all its time is counted
            backend = connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        read(LogReader(connection, now()), QUESTIONS[-1], 0)
        for question in reversed(QUESTIONS):
            Path("/proc/self/clear_refs").write_text("5")  # resets the peak
            before, seconds, peaks = psutil.Process().memory_info().rss, [], []
            for _ in range(ROUNDS):
                started = cpu_seconds(backend)
                rows = read(LogReader(connection, now()), question, now() - 40 * DAY).height
                seconds.append(cpu_seconds(backend) - started)
                peaks.append(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024)
            results[question] = rows, min(seconds), (peaks[0] - before) / 1e6
    return results


def compare(title, butfor):
    with butfor.opened() as (settings, _), multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        sql, lazy = (pool.apply(measure, (settings, read)) for read in (by_sql, by_lazy_scan))
    for question in QUESTIONS:
        (rows, seconds, memory), (lazy_rows, lazy_seconds, lazy_memory) = sql[question], lazy[question]
        assert rows == lazy_rows
        print(
            f"{title}, {question}: {seconds * 1000:.0f} ms and {memory:.0f} MB by SQL, "
            f"{lazy_seconds * 1000:.0f} ms and {lazy_memory:.0f} MB lazily; time {lazy_seconds / seconds:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Postgres() as postgres:
        on_postgres = Butfor(Path(scratch, "postgres"), database_url=postgres.new_database())
        for engine, shop in ("SQLite", Butfor(Path(scratch, "sqlite"))), ("Postgres", on_postgres):
            fill(shop)
            compare(engine, shop)
        on_postgres.run("archive", "--older-than", "1d")
        compare("the archive", on_postgres)
