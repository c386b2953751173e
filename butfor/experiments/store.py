"""Experiments in the database."""

from dataclasses import fields
from typing import Any

import orjson
from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, insert, select, update

from butfor.database.rows import Row, to_json
from butfor.database.schema import experiments
from butfor.errors import NotFoundError
from butfor.experiments.experiment import Experiment

RUNNING = experiments.c.stopped_at.is_(None)

_COLUMNS = tuple(field.name for field in fields(Experiment) if field.name != "traffic")  # which is the last ramp's
_AS_JSON = "goal_events", "variants", "placements", "segments", "ramps", "stopped_arms"
_EXPERIMENT = TypeAdapter(Experiment)


def list_experiments(connection: Connection, *where: ColumnElement[Any]) -> list[Experiment]:
    """In the order in which they started."""
    query = select(*experiments.c[_COLUMNS]).where(*where).order_by(experiments.c.started_at)
    return [_experiment(dict(row)) for row in connection.execute(query).mappings()]


def find_experiment(connection: Connection, name: str | None = None) -> Experiment | None:
    """The one of that name, or else the latest if there is any."""
    found = [each for each in list_experiments(connection) if name in (None, each.name)]
    if name is not None and not found:
        raise NotFoundError(f"there is no experiment {name!r}: see `butfor experiment list`")
    return found[-1] if found else None


def add_experiment(connection: Connection, experiment: Experiment) -> None:
    """One whose name is new."""
    connection.execute(insert(experiments).values(_row(experiment)))


def save_experiment(connection: Connection, experiment: Experiment) -> Experiment:
    """One that was read under the revision's lock, and has changed. Returns it."""
    connection.execute(update(experiments).filter_by(name=experiment.name).values(_row(experiment)))
    return experiment


def _experiment(row: dict[str, Any]) -> Experiment:
    row |= {name: orjson.loads(row[name]) for name in _AS_JSON}
    return _EXPERIMENT.validate_python(row | {"traffic": row["ramps"][-1]["traffic"] if row["ramps"] else 1})


def _row(experiment: Experiment) -> Row:
    values = _EXPERIMENT.dump_python(experiment, mode="json")
    return {name: to_json(values[name]) if name in _AS_JSON else values[name] for name in _COLUMNS}
