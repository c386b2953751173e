"""serve, pause, resume, migrate and prune."""

from contextlib import closing
from typing import Annotated

import typer

from butfor.settings import load_settings
from butfor.times import now
from butfor_cli.terminal import Json, duration, opened, report

app = typer.Typer()


@app.command()
def serve(
    host: str = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256)] = 1,
    seed: Annotated[int | None, typer.Option(hidden=True, help="For `demo --seed`: repeat the same draws.")] = None,
) -> None:
    """Run the HTTP service."""

    from butfor_service.app import server

    if seed is not None and workers > 1:
        raise typer.BadParameter("would make the workers repeat each other's draws", param_hint="--seed")
    server.serve(load_settings(), host, port, workers, seed)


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
    from butfor.database.state import set_paused

    with opened() as (_, database), database.write() as connection:
        set_paused(connection, paused)


@app.command()
def migrate(as_json: Json = False) -> None:
    """Create or upgrade the database."""
    from butfor.database.database import Database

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
    from butfor.retention.log import prune_log
    from butfor.retention.models import prune_models

    with opened() as (settings, database):
        deleted = prune_log(database, settings, now() - older_than)
        deleted["model_versions"] = len(prune_models(database, ModelStore(settings), keep_models))
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in deleted.items())
    report(as_json, deleted, f"Deleted {counts}.")
