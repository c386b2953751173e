"""Running an import, and telling the person how their file was understood."""

import gc
from pathlib import Path
from typing import Any

import polars as pl

from butfor.files import columns
from butfor.files.options import ReadOptions
from butfor.files.reader import ATTRIBUTE, LINE, Reader
from butfor.imports import links, logs, records
from butfor.imports.staging import Staged, stage
from butfor.log.person import MAX_LINKS
from butfor.settings import load_settings
from butfor.times import rfc3339
from butfor.traffic.popularity import Popularity
from butfor_cli.import_notes import surprises
from butfor_cli.terminal import Bar, opened, print_json, report, say, table, warn

KINDS = {
    "impressions": columns.IMPRESSIONS,
    "events": columns.EVENTS,
    "links": columns.LINKS,
    "items": columns.ITEMS,
    "users": columns.USERS,
}
SAMPLE_ROWS = 5


def run_import(
    kind: str,
    file: Path,
    options: ReadOptions,
    dry_run: bool,
    as_json: bool,
    *,
    source: str | None = None,
    type_: str = "click",
    snapshot: bool = False,
) -> None:
    """Check a file, store it unless this is a dry run, and report."""
    gc.set_threshold(200_000)  # a chunk's rows are many small lists, none of them in a cycle
    reader, imported = Reader(file, KINDS[kind], options), 0
    with Bar() as bar, stage(reader, bar) as staged:
        notes = list(surprises(kind, staged, load_settings(), source, type_))
        sample = _sample(staged)
        if not dry_run:
            with opened() as (settings, database):
                match kind:
                    case "impressions":
                        imported = logs.import_impressions(database, staged, source or "control")
                    case "events":
                        imported = logs.import_events(database, staged, type_)
                    case "links":
                        imported = links.import_links(database, staged)
                    case "items":
                        imported = records.import_items(database, staged, snapshot=snapshot)
                    case "users":
                        imported = records.import_users(database, staged)
                if imported and kind in logs.LOGS:
                    Popularity(database, settings).refresh()
    for note in notes:
        warn(note)
    counts = {"imported": imported, "rejected": reader.rejected, "rows": staged.rows}
    if dry_run:
        return _show_reading(reader, counts, sample, as_json)
    text = f"Imported {imported:,} {kind}."
    if (skipped := staged.rows - imported) and kind == "links":
        text += (
            f" {skipped:,} rows added nothing: the anonymous id is linked already or is itself a user with links, "
            f"the user has {MAX_LINKS} links, or the link was undone or erased."
        )
    elif skipped:
        text += (
            f" {skipped:,} rows added nothing: they are stored already, repeat an event_id, "
            "are still pending, or are of erased users. To read a file again with other flags, "
            "first take it back with `butfor imports undo`."
        )
    return report(as_json, counts | {"skipped": skipped}, text)


def _sample(staged: Staged) -> list[dict[str, Any]]:
    first = next(staged.frames()).head(SAMPLE_ROWS)
    shown = first.select(LINE, *staged.reader.columns, pl.col(f"^{ATTRIBUTE}.*$")).to_dicts()
    for row in shown:
        if row.get("timestamp") is not None:
            row["timestamp"] = rfc3339(row["timestamp"])
    return shown


def _show_reading(reader: Reader, counts: dict[str, int], sample: list[dict[str, Any]], as_json: bool) -> None:
    others = "attributes" if reader.kind.has_attributes else "ignored"
    if as_json:
        reading = {"format": reader.layout, "columns": reader.columns, others: reader.others}
        print_json(counts | reading | {"sample": sample})
        return
    say(f"{reader.path}: {reader.layout}; {counts['rows']:,} good rows, {reader.rejected:,} bad. Nothing was stored.\n")
    table(["column", "from"], reader.columns.items())
    if sample:
        say()
        cells = ([None if v is None else str(v) for v in row.values()] for row in sample)
        table(list(sample[0]), cells)
