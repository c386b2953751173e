"""Changing the active version by hand. One that cannot be loaded is refused."""

from butfor.database.audit import COMMAND_LINE
from butfor.database.database import Database
from butfor.model import registry
from butfor.model.store import load_model
from butfor.settings import Settings


def promote(database: Database, settings: Settings, version: int, by: str = COMMAND_LINE) -> None:
    """Whatever the gate said of it."""
    with database.read() as connection:
        load_model(connection, settings, version)
    with database.write() as connection:
        registry.promote(connection, version, by)


def roll_back(database: Database, settings: Settings, by: str = COMMAND_LINE) -> int:
    """Return to the version that the active one replaced, and say which that is."""
    with database.read() as connection:
        version = registry.rollback_target(connection)
        load_model(connection, settings, version)
    with database.write() as connection:
        registry.roll_back(connection, version, by)
    return version
