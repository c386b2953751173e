"""Importing items and users."""

from collections import deque
from typing import Any

import polars as pl

from butfor.catalogue.loading import load_catalogue
from butfor.files import columns
from butfor.files.reader import LINE
from butfor.imports import records, snapshots
from butfor.imports.merging import Entry, entries
from butfor.imports.staging import Staged
from butfor.imports.variants import Products, as_products
from butfor.log.reader import LogReader
from butfor.times import now
from butfor_cli.imports import notes, record_notes
from butfor_cli.imports.job import Job
from butfor_cli.imports.run import Run, running
from butfor_cli.imports.telling import SAMPLE_ROWS


def import_items(job: Job, snapshot: bool, max_shrink: float | None) -> None:
    """With `snapshot`, the file is the whole catalogue."""
    with running(job, columns.ITEMS) as run:
        rows = run.read()
        with run.database.read() as connection:
            products = as_products(rows, LogReader(connection, now()).aliases)
            catalogue = load_catalogue(connection)
        run.notes += [*record_notes.about_records(rows), *record_notes.about_products(products)]
        if len(catalogue.ids):
            run.notes += notes.about_overlap(_all_ids(products.rows), catalogue)
        if not run.reader.sources.keys() & {"available", "variant_available"}:
            run.assumed["available"] = "true" if snapshot else "as stored, or true for a new item"

        withdrawn = None
        if job.dry_run:
            run.sample = _sample(products.rows, {"available": True, "value": None})
            withdrawn = snapshots.withdrawal(catalogue, products, max_shrink) if snapshot else None
            counts = records.ItemCounts()
            deque(records.item_changes_of(run.database, products, counts, snapshot=snapshot), maxlen=0)
        else:
            del catalogue
            counts, withdrawn = _store(run, products, snapshot, max_shrink)
        run.figures |= {"added": counts.added, "changed": counts.changed}
        run.text = f"Imported {counts.items:,} items: {counts.added:,} added, {counts.changed:,} changed"
        if withdrawn:
            run.figures["withdrawn"] = len(withdrawn.item_ids)
            run.text += f", {len(withdrawn.item_ids):,} withdrawn"
        run.text += "."
        run.notes += record_notes.about_changes(counts, withdrawn, run.figures.get("id"))


def _store(
    run: Run, products: Products, snapshot: bool, max_shrink: float | None
) -> tuple[records.ItemCounts, snapshots.Withdrawal | None]:
    withdrawn = None
    if snapshot:
        run.figures["id"], counts, withdrawn = snapshots.import_snapshot(run.database, products, max_shrink)
    else:
        counts = records.import_items(run.database, products)
    run.figures |= {"imported": counts.items, "skipped": 0}
    if products.has_own_ids:
        run.refresh_popularity()
    return counts, withdrawn


def _all_ids(rows: Staged) -> pl.Series:
    aliases = (frame["alias_ids"].explode().drop_nulls().alias("item_id") for frame in rows.frames(["alias_ids"]))
    return pl.concat([rows.distinct("item_id"), *aliases]).unique(maintain_order=True)


def import_users(job: Job) -> None:
    """Users' attributes."""
    with running(job, columns.USERS) as run:
        rows = run.read()
        run.notes += record_notes.about_records(rows)
        if job.dry_run:
            run.sample = _sample(rows, {})
            return
        imported = records.import_users(run.database, rows)
        erased = len(rows.distinct("user_id")) - imported
        run.figures |= {"imported": imported, "skipped": erased}
        run.text = f"Imported {imported:,} users." + f" {erased:,} were left out, as they have been erased." * (
            erased > 0
        )


def _sample(rows: Staged, fields: dict[str, object]) -> list[dict[str, Any]]:
    def shown(entry: Entry) -> dict[str, Any]:
        patch = dict(entry.patch)
        attributes = {f"attribute {name}": value for name, value in patch.pop("attributes").items()}
        aliases = [alias for alias in dict.fromkeys(entry.alias_ids or ()) if alias != entry.id]
        own = {LINE: entry.line, rows.reader.kind.columns[0].name: entry.id, **fields, **patch}
        return own | ({} if entry.alias_ids is None else {"alias_ids": aliases}) | attributes

    return list(map(shown, next(entries(rows), [])[:SAMPLE_ROWS]))
