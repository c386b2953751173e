"""All that `butfor lift` and `GET /v1/lift` say."""

import time

from sqlalchemy import Connection

from butfor.database.database import Database
from butfor.experiments.exploration import read_exploration
from butfor.experiments.result import read_result
from butfor.log.reader import LogReader
from butfor.reports.lift import LiftReport, TimedLift
from butfor.reports.stored import LIFT
from butfor.settings import Settings
from butfor.times import now


def read_lift(connection: Connection, settings: Settings, name: str | None = None) -> LiftReport:
    """Of the named experiment, or else the latest."""
    exploration = read_exploration(LogReader(connection, now()), settings.reward_rule)
    return LiftReport(**read_result(connection, name).document(), exploration=exploration)


def refresh_lift(database: Database, settings: Settings) -> None:
    """Work out the latest experiment's lift, and store it for the workers."""
    started = time.monotonic()
    with database.read() as connection:
        lift = read_lift(connection, settings)
    with database.write() as connection:
        LIFT.write(connection, TimedLift(lift=lift, seconds=time.monotonic() - started))
