"""import, imports and export."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from butfor.files.options import ReadOptions
from butfor.times import rfc3339
from butfor_cli.file_options import Files, reads_a_file
from butfor_cli.imports.job import Job
from butfor_cli.terminal import Json, instant, opened, print_json, report, say, table

app = typer.Typer()
importing = typer.Typer(
    help="Load CSV, TSV, JSON Lines, Parquet, xlsx or XML: all of it, or nothing.", no_args_is_help=True
)
imports = typer.Typer(help="The logs and snapshots that have been imported.", no_args_is_help=True)
app.add_typer(importing, name="import")
app.add_typer(imports, name="imports")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the file is understood; store nothing.")]


@importing.command()
@reads_a_file("time_format", "positive_from", "skip_bad_rows")
def impressions(
    file: Files,
    options: ReadOptions,
    source: Annotated[
        Literal["control", "uniform"] | None, typer.Option(help="For rows that name none; control by default.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """What was shown: user_id, item_id, reward.

    Optional: source, timestamp, position, propensity, placement.
    """
    from butfor_cli.imports.logs import import_impressions

    import_impressions(Job(file, options, dry_run, as_json), source)


@importing.command()
@reads_a_file("layout", "time_format", "skip_bad_rows")
def events(
    file: Files,
    options: ReadOptions,
    type_: Annotated[
        str | None, typer.Option("--type", help="For rows that name none; click by default, or purchase in orders.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """What users did: user_id, item_id; or a shop's export of its orders, or a tracker's.

    Optional: type, value, quantity, price, timestamp, event_id, order_id, recommendation_id; anonymous_id, beside
    user_id or for it.
    """
    from butfor_cli.imports.logs import import_events

    if type_ is not None and not 0 < len(type_) <= 256:
        raise typer.BadParameter("must be 1 to 256 characters", param_hint="--type")
    import_events(Job(file, options, dry_run, as_json), type_)


@importing.command()
@reads_a_file("time_format", "skip_bad_rows")
def links(file: Files, options: ReadOptions, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Which cookie or device is whose: anonymous_id, user_id; optional timestamp."""
    from butfor_cli.imports.logs import import_links

    import_links(Job(file, options, dry_run, as_json))


@importing.command()
@reads_a_file("layout", "lists", "time_format", "skip_bad_rows")
def items(
    file: Files,
    options: ReadOptions,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Items missing from the file become unavailable.")
    ] = False,
    max_shrink: Annotated[
        float | None, typer.Option(help="Refuse a snapshot that withdraws more than this share, such as 0.3.")
    ] = None,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """The catalogue: item_id; or a shop's export of its products.

    Optional: available, value, alias_ids, blocked. Other columns become attributes.
    """
    from butfor_cli.imports.records import import_items

    if max_shrink is not None and not (snapshot and 0 <= max_shrink <= 1):
        raise typer.BadParameter("must be from 0 to 1, and goes with --snapshot", param_hint="--max-shrink")
    import_items(Job(file, options, dry_run, as_json), snapshot, max_shrink)


@importing.command()
@reads_a_file("lists", "time_format", "skip_bad_rows")
def users(file: Files, options: ReadOptions, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Users: user_id. Other columns become attributes."""
    from butfor_cli.imports.records import import_users

    import_users(Job(file, options, dry_run, as_json))


@imports.command("list")
def list_(as_json: Json = False) -> None:
    """Imported logs of impressions, events and links, and snapshots of items."""
    from butfor.imports.listing import list_imports

    with opened() as (_, database), database.read() as connection:
        found = [asdict(each) | {"imported_at": rfc3339(each.imported_at)} for each in list_imports(connection)]
    if as_json:
        print_json(found)
    elif found:
        table(list(found[0]), (list(each.values()) for each in found))
    else:
        say("No log or snapshot has been imported.")


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Take back a log, with the items that only it named; or the latest snapshot."""
    from butfor.imports import undoing
    from butfor.traffic.popularity import Popularity

    with opened() as (settings, database):
        undone = undoing.undo(database, import_id)
        Popularity(database, settings).refresh()
    text = f"Removed {undone.rows:,} {undone.kind} of {undone.file}. Models forget them when next trained."
    if undone.kind == "items":
        text = f"The catalogue is as it would be without the snapshot {undone.file}."
    if undone.kind == "links":
        text += " If a later file has some of the same links, import that again."
    report(as_json, {"id": undone.id, "removed": undone.rows}, text)


@app.command()
def export(
    kind: Literal["impressions", "events", "items", "users", "enrolments", "links"],
    file: Annotated[
        Path, typer.Argument(help=".csv, .tsv, .jsonl or .parquet, perhaps .gz; - for CSV on standard output.")
    ],
    since: Annotated[
        int | None, typer.Option(parser=instant, metavar="TIME", help="Only what has arrived or changed since then.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write what is stored to a file."""
    from butfor.files.writer import write_table
    from butfor.imports import exports

    with (
        opened() as (settings, database),
        database.read() as connection,
        closing(exports.export(connection, kind, settings, since)) as stored,
    ):
        rows = write_table(file, stored)
    if str(file) != "-":
        report(as_json, {"exported": rows, "file": str(file)}, f"Wrote {rows:,} {kind} to {file}.")
