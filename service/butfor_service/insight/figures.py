"""The figures behind the lift route and the dashboard: fresh while that is cheap, else stored."""

from functools import partial
from typing import Any

from sqlalchemy import Connection

from butfor.settings import Settings
from butfor.storage.reports import LIFT
from butfor_service.worker import Worker

CHEAP_SECONDS = 1.0


async def current_lift(worker: Worker, name: str | None = None) -> dict[str, Any]:
    stored, running = worker.live.reports.get(LIFT), worker.live.controls.experiment
    if stored and stored["seconds"] > CHEAP_SECONDS:
        lift: dict[str, Any] = stored["lift"]
        about_the_latest = lift["experiment"] == running.name if running else not lift.get("running")
        if about_the_latest and name in (None, lift["experiment"]):
            return lift
    return await worker.link.admin_read(partial(_fresh, settings=worker.settings, name=name))


def _fresh(connection: Connection, settings: Settings, name: str | None) -> dict[str, Any]:
    # Polars is loaded only in a worker that is asked.
    from butfor.experiments.report import read_lift

    return read_lift(connection, settings, name)
