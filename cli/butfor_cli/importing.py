"""import, imports and export."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from butfor.files.options import ReadOptions
from butfor.times import rfc3339
from butfor_cli.file_options import File, reads_a_file
from butfor_cli.terminal import Json, opened, print_json, report, say, table

app = typer.Typer()
importing = typer.Typer(
    help="Load a CSV, TSV, JSON Lines or Parquet file: all of it, or nothing.", no_args_is_help=True
)
imports = typer.Typer(help="The logs that have been imported.", no_args_is_help=True)
app.add_typer(importing, name="import")
app.add_typer(imports, name="imports")

DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the file is understood; store nothing.")]


@importing.command()
@reads_a_file("time_format", "positive_from", "skip_bad_rows")
def impressions(
    file: File,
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
    from butfor_cli.import_run import run_import

    run_import("impressions", file, options, dry_run, as_json, source=source)


@importing.command()
@reads_a_file("time_format", "skip_bad_rows")
def events(
    file: File,
    options: ReadOptions,
    type_: Annotated[str, typer.Option("--type", help="For rows that name none.")] = "click",
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """What users did: user_id, item_id.

    Optional: type, value, timestamp, event_id, order_id, recommendation_id; anonymous_id, beside user_id or for it.
    """
    from butfor_cli.import_run import run_import

    if not 0 < len(type_) <= 256:
        raise typer.BadParameter("must be 1 to 256 characters", param_hint="--type")
    run_import("events", file, options, dry_run, as_json, type_=type_)


@importing.command()
@reads_a_file("time_format", "skip_bad_rows")
def links(file: File, options: ReadOptions, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Which cookie or device is whose: anonymous_id, user_id; optional timestamp."""
    from butfor_cli.import_run import run_import

    run_import("links", file, options, dry_run, as_json)


@importing.command()
@reads_a_file("time_format", "skip_bad_rows")
def items(
    file: File,
    options: ReadOptions,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="Items missing from the file become unavailable.")
    ] = False,
    dry_run: DryRun = False,
    as_json: Json = False,
) -> None:
    """The catalogue: item_id; optional available, value. Other columns become attributes."""
    from butfor_cli.import_run import run_import

    run_import("items", file, options, dry_run, as_json, snapshot=snapshot)


@importing.command()
@reads_a_file("time_format", "skip_bad_rows")
def users(file: File, options: ReadOptions, dry_run: DryRun = False, as_json: Json = False) -> None:
    """Users: user_id. Other columns become attributes."""
    from butfor_cli.import_run import run_import

    run_import("users", file, options, dry_run, as_json)


@imports.command("list")
def list_(as_json: Json = False) -> None:
    """Imported logs of impressions, events and links."""
    from butfor.imports.logs import list_imports

    with opened() as (_, database), database.read() as connection:
        found = [asdict(each) | {"imported_at": rfc3339(each.imported_at)} for each in list_imports(connection)]
    if as_json:
        print_json(found)
    elif found:
        table(list(found[0]), (list(each.values()) for each in found))
    else:
        say("No log has been imported.")


@imports.command()
def undo(import_id: Annotated[int, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Take an import back, with the items that only it named."""
    from butfor.imports import logs
    from butfor.traffic.popularity import Popularity

    with opened() as (settings, database):
        undone = logs.undo(database, import_id)
        Popularity(database, settings).refresh()
    text = f"Removed {undone.rows:,} {undone.kind} of {undone.file}. Models forget them when next trained."
    if undone.kind == "links":
        text += " If a later file has some of the same links, import that again."
    report(as_json, {"id": undone.id, "removed": undone.rows}, text)


@app.command()
def export(
    kind: Literal["impressions", "events", "items", "users", "enrolments", "links"],
    file: Annotated[
        Path, typer.Argument(help=".csv, .tsv, .jsonl or .parquet, perhaps .gz; - for CSV on standard output.")
    ],
    as_json: Json = False,
) -> None:
    """Write what is stored to a file."""
    from butfor.files.writer import write_table
    from butfor.imports import exports

    with opened() as (settings, database), database.read() as connection:
        rows = write_table(file, exports.export(connection, kind, settings))
    if str(file) != "-":
        report(as_json, {"exported": rows, "file": str(file)}, f"Wrote {rows:,} {kind} to {file}.")
