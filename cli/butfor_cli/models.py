"""models list, show, promote and rollback."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from butfor.times import format_duration, rfc3339
from butfor_cli.console import Json, opened, print_json, report, say, table

if TYPE_CHECKING:
    from butfor.storage.registry import Version

app = typer.Typer()
models = typer.Typer(help="The registry of model versions.", no_args_is_help=True)
app.add_typer(models, name="models")

LISTED = "version", "method", "active", "pruned", "created_at", "calibrated", "metrics", "gate"


@models.command("list")
def list_(as_json: Json = False) -> None:
    """Every version."""
    from butfor.storage import registry

    with opened() as (_, database), database.read() as connection:
        found = [_described(version) for version in registry.versions(connection)]
    if as_json:
        print_json([{name: each[name] for name in LISTED} for each in found])
    elif found:
        header = "version", "method", "state", "trained", "calibrated", "auc", "gate"
        table(header, map(_row, found))
    else:
        say("There is no model yet: run `butfor train`.")


@models.command()
def show(
    version: Annotated[int | None, typer.Argument(help="The active one by default.")] = None, as_json: Json = False
) -> None:
    """What a version learned from, how it weighs its signals, and how well it did."""
    from butfor.storage import registry

    with opened() as (_, database), database.read() as connection:
        model = _described(registry.find(connection, version))
    if as_json:
        return print_json(model)
    say(f"Version {model['version']}{' (active)' * model['active']}: {model['method']}, trained {model['created_at']}")
    say(f"Reward: {' or '.join(model['reward']['events'])} within {model['reward']['window']}")
    say(f"Calibrated: {'yes' if model['calibrated'] else 'no'}. Gate: {model['gate']['reason']}.")
    for name, index in model["indexes"].items():
        say(f"Index ({name}): {index['kind']}, recall@10 {index['recall']:.3f}")
    for note in model["notes"]:
        say(note)
    for key, header in {
        "counts": ["data", "count"],
        "metrics": ["held-out metric", "value"],
        "hyperparameters": ["choice", "value"],
        "signals": ["signal", "weight (logit per standard deviation)"],
    }.items():
        if model[key]:
            say()
            table(header, model[key].items())
    for key, title in {
        "calibration": "Calibration on held-out rows, from the lowest scores up:",
        "uplift": "Uplift on held-out random exposure, by predicted decile:",
    }.items():
        if model[key]:
            say(f"\n{title}")
            table(list(model[key][0]), (list(row.values()) for row in model[key]))
    return None


@models.command()
def promote(version: int, as_json: Json = False) -> None:
    """Make a version the active one, whatever the gate said. This also ends a rollback."""
    from butfor.model.store import load_model
    from butfor.storage import registry

    with opened() as (settings, database):
        with database.read() as connection:
            load_model(connection, settings, version)  # refuses a damaged one
        with database.write() as connection:
            registry.promote(connection, version)
    report(as_json, {"active": version}, f"Version {version} is active.")


@models.command()
def rollback(as_json: Json = False) -> None:
    """Return to the version that the active one replaced, until a person promotes."""
    from butfor.model.store import load_model
    from butfor.storage import registry

    with opened() as (settings, database):
        with database.read() as connection:
            version = registry.rollback_target(connection)
            load_model(connection, settings, version)  # refuses a damaged one
        with database.write() as connection:
            registry.roll_back(connection, version)
    text = f"Version {version} is active. Scheduled training will not replace it until you promote one."
    report(as_json, {"active": version}, text)


def _row(model: dict[str, Any]) -> list[object]:
    state = "active" if model["active"] else "pruned" if model["pruned"] else ""
    judged = model["calibrated"], model["metrics"].get("auc"), model["gate"]["outcome"]
    return [model["version"], model["method"], state, model["created_at"][:19], *judged]


def _described(version: "Version") -> dict[str, Any]:
    manifest = version.manifest
    return {
        "version": version.version,
        "active": version.active,
        "pruned": version.pruned,
        "folder": version.folder,
        **manifest.model_dump(),
        "created_at": rfc3339(manifest.created_at),
        "watermark": rfc3339(manifest.watermark),
        "reward": vars(manifest.reward) | {"window": format_duration(manifest.reward.window)},
    }
