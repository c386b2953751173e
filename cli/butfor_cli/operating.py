"""serve, pause, resume, migrate and prune."""

from contextlib import closing
from typing import Annotated

import typer

from butfor.settings import load_settings
from butfor.times import now
from butfor_cli.console import Json, duration, opened, report

app = typer.Typer()


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256)] = 1,
) -> None:
    """Run the HTTP service."""
    from butfor_service import server

    server.serve(load_settings(), host, port, workers)


@app.command()
def pause(as_json: Json = False) -> None:
    """The off switch: within two seconds everyone gets the baseline, unexplored."""
    _set_paused(True)
    report(as_json, {"paused": True}, "Paused: everyone gets the baseline until `butfor resume`.")


@app.command()
def resume(as_json: Json = False) -> None:
    """End a pause."""
    _set_paused(False)
    report(as_json, {"paused": False}, "Resumed.")


def _set_paused(paused: bool) -> None:
    from butfor.storage.state import set_paused

    with opened() as (_, database), database.write() as connection:
        set_paused(connection, paused)


@app.command()
def migrate(as_json: Json = False) -> None:
    """Create or upgrade the database."""
    from butfor.storage.database import Database

    with closing(Database(load_settings())) as database:
        before = database.version()
        database.migrate()
        after = database.version()
    done = "is up to date, at" if before == after else "was upgraded to"
    report(as_json, {"from": before, "to": after}, f"The database {done} format {after}.")


@app.command()
def prune(
    older_than: Annotated[
        int, typer.Option(parser=duration, metavar="DURATION", help="The retention period, such as 400d.")
    ],
    keep_models: Annotated[int, typer.Option(min=0, help="Besides the active one and the one before it.")] = 5,
    as_json: Json = False,
) -> None:
    """Delete old recommendations, events, imported impressions and model versions."""
    from butfor.model.store import ModelStore
    from butfor.retention import prune_log, prune_models

    with opened() as (settings, database):
        deleted = prune_log(database, now() - older_than)
        deleted["model_versions"] = len(prune_models(database, ModelStore(settings), keep_models))
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in deleted.items())
    report(as_json, deleted, f"Deleted {counts}.")
