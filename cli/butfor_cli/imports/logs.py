"""Importing impressions, events and links."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from butfor.catalogue.loading import load_catalogue
from butfor.files import columns
from butfor.files.reader import LINE
from butfor.imports import links, logs, orders
from butfor.imports.earlier import EarlierImports
from butfor.imports.overlaps import with_each_order_once
from butfor.imports.staging import Staged
from butfor.imports.totals import span_of, totals_of
from butfor.log.person import MAX_LINKS
from butfor.times import now, rfc3339
from butfor_cli.imports import notes
from butfor_cli.imports.job import Job
from butfor_cli.imports.run import Run, running
from butfor_cli.imports.telling import SAMPLE_ROWS, money

_AGAIN = "To read a file again with other flags, first take it back with `butfor imports undo`."


def import_impressions(job: Job, source: str | None) -> None:
    """`source` is for rows that name none."""
    with running(job, columns.IMPRESSIONS) as run:
        rows = run.read()
        if "source" not in run.reader.sources:
            run.assumed["source"] = source or "control"
        elif source:
            run.notes.append("The file has a source column, so --source holds only where that is empty.")
        shown = list(dict.fromkeys([*run.reader.sources, "source"]))
        _describe(run, rows, shown, pl.col("source").fill_null(source or "control"))
        _compare_ids(run, rows)
        if not job.dry_run:
            imported = logs.import_impressions(run.database, rows, source or "control")
            _count(
                run,
                imported,
                rows.rows,
                f"they are stored already, are still pending, or are of erased users. {_AGAIN}",
            )


def import_events(job: Job, type_: str | None) -> None:
    """`type_` is for rows that name none."""
    with running(job, columns.EVENTS) as run:
        with run.database.read() as connection:
            earlier = EarlierImports(connection, run.reader)
        rows = run.read()
        if repeats := rows.rows - (rows := with_each_order_once(rows)).rows:
            run.notes.append(f"Left out {repeats:,} lines of orders that another of the files has too.")
        events = orders.as_events(rows, type_, run.settings)
        types, net_value = totals_of(events, run.settings.goal_events)
        run.figures |= {"types": types, "net_value": net_value}
        run.assumed = notes.assumed_of_events(run.reader, type_)
        run.notes += notes.about_events(rows, events, run.settings, type_)
        always = "user_id", "item_id", "type", "value", "timestamp", "order_id"
        shown = [name for name in orders.COLUMNS if name in always or name in run.reader.sources]
        _describe(run, events, shown, pl.col("timestamp").fill_null(now()))
        _compare_ids(run, events)

        why = f"they are stored already, repeat an event_id, or are of erased users. {_AGAIN}"
        if import_id := earlier.find(type_):
            events, why = events.restaged([next(events.frames()).clear()]), "they are stored already."
            run.notes.append(
                f"An earlier release imported this file, so it adds no event. To have it read as it is today, "
                f"first run `butfor imports undo {import_id}`."
            )
        if not job.dry_run:
            imported = logs.import_events(run.database, rows, events, type_)
            _count(run, imported, sum(each.count for each in types.values()) if run.reader.layout else rows.rows, why)
            if any(each.value for each in types.values()):
                run.text += f" The file's net value is {money(net_value)}."


def import_links(job: Job) -> None:
    """Which cookie or device is whose."""
    with running(job, columns.LINKS) as run:
        rows = run.read()
        _describe(run, rows, list(run.reader.sources))
        if not job.dry_run:
            why = (
                "the anonymous id is linked already or is itself a user with links, "
                f"the user has {MAX_LINKS} links, or the link was undone or erased."
            )
            _count(run, links.import_links(run.database, rows), rows.rows, why)


def _describe(run: Run, rows: Staged, shown: Sequence[str], *assumed: pl.Expr) -> None:
    run.figures["first_time"], run.figures["last_time"] = span_of(rows)
    first = next((frame for frame in rows.frames() if frame.height), pl.DataFrame()).head(SAMPLE_ROWS)
    run.sample = (
        list(map(_written_out, first.with_columns(assumed).select(LINE, *shown).to_dicts())) if first.height else []
    )


def _written_out(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"timestamp": rfc3339(row["timestamp"])} if row.get("timestamp") is not None else row


def _compare_ids(run: Run, rows: Staged) -> None:
    with run.database.read() as connection:
        run.notes += notes.about_overlap(rows.distinct("item_id"), load_catalogue(connection))


def _count(run: Run, imported: int, offered: int, why_skipped: str) -> None:
    skipped = max(offered - imported, 0)
    run.figures |= {"imported": imported, "skipped": skipped}
    run.text = f"Imported {imported:,} {run.reader.kind.name}." + f" {skipped:,} rows added nothing: {why_skipped}" * (
        skipped > 0
    )
    if imported:
        run.refresh_popularity()
