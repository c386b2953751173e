"""The commands `butfor placements apply` and `butfor placements show`."""

import sys
import tomllib
from pathlib import Path
from typing import Annotated, Any

import tomli_w
import typer

from butfor.errors import ButforError
from butfor_cli.file_options import File
from butfor_cli.terminal import Json, open_database, print_result

app = typer.Typer()
placements = typer.Typer(help="Each widget's stored rules.", no_args_is_help=True)
app.add_typer(placements, name="placements")


@placements.command()
def apply(
    file: File,
    prune: Annotated[bool, typer.Option("--prune", help="Delete the placements that the file lacks.")] = False,
    as_json: Json = False,
) -> None:
    """Store the placements of a TOML file, which has a table for each. If any is at fault, none is stored."""
    from butfor.placements import change_placements, read_placements

    wanted = _read_placements_file(file)
    with open_database(may_be_new=True) as (_, database), database.write() as connection:
        deleted = [name for name in read_placements(connection) if prune and name not in wanted]
        changed = change_placements(connection, {**wanted, **dict.fromkeys(deleted)})
    stored = [name for name in changed if name in wanted]
    unchanged = [name for name in wanted if name not in stored]
    names_by_outcome = {"stored": stored, "unchanged": unchanged, "deleted": deleted}
    lines = [f"{outcome.capitalize()}: {', '.join(names)}." for outcome, names in names_by_outcome.items() if names]
    print_result(as_json, names_by_outcome, "\n".join(lines) or "The file has no placement.")


@placements.command()
def show(
    name: Annotated[str | None, typer.Argument(help="All of them by default.")] = None, as_json: Json = False
) -> None:
    """Print the stored placements, as a file that `apply` takes."""
    from butfor.placements import read_placements, require_placement

    with open_database() as (_, database), database.read() as connection:
        stored = read_placements(connection)
    if name is not None:
        stored = {name: require_placement(stored, name)}
    shown = {"placements": {stored_name: placement.fields for stored_name, placement in stored.items()}}
    print_result(as_json, shown, tomli_w.dumps(shown).rstrip())


def _read_placements_file(file: Path) -> dict[str, dict[str, Any]]:
    """Read and validate a TOML file, or standard input for `-`, and return each placement's JSON by name.

    The tables may stand at the top, or under `placements` as `show` prints them.
    """
    from pydantic import TypeAdapter, ValidationError

    from butfor_service.placements.schemas import StoredPlacement
    from butfor_service.web.fields import Name
    from butfor_service.web.problems import faults_in

    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()
        tables = tomllib.loads(content.decode("utf-8-sig"))
        if list(tables) == ["placements"]:
            tables = tables["placements"]
        validated = TypeAdapter(dict[Name, StoredPlacement]).validate_python(tables)
    except ValidationError as error:
        faults = "; ".join(f"{fault.field}: {fault.message}" for fault in faults_in(error.errors()))
        raise ButforError(f"{file}: {faults}. Nothing was stored") from None
    except ValueError as error:
        raise ButforError(f"{file} is not valid TOML in UTF-8: {error}") from None
    return {name: placement.written() for name, placement in validated.items()}
