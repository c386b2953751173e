"""All that `butfor lift` and `GET /v1/lift` say."""

import time
from typing import Any

from sqlalchemy import Connection

from butfor.experiments.exploring import read_exploration
from butfor.experiments.result import read_result
from butfor.settings import Settings
from butfor.storage.database import Database
from butfor.storage.reports import LIFT, store_report


def read_lift(connection: Connection, settings: Settings, name: str | None = None) -> dict[str, Any]:
    return read_result(connection, name) | {"exploration": read_exploration(connection, settings.reward_rule)}


def refresh_lift(database: Database, settings: Settings) -> None:
    started = time.monotonic()
    with database.read() as connection:
        lift = read_lift(connection, settings)
    with database.write() as connection:
        store_report(connection, LIFT, {"lift": lift, "seconds": time.monotonic() - started})
