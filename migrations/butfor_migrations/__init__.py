"""The database's history, as Alembic migrations. `butfor migrate` runs them."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, inspect, text

VERSION_TABLE = "butfor_version"


def upgrade(connection: Connection, found: str | None) -> None:
    """Bring the database up to date from the format that it has, inside the caller's transaction."""
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", "butfor_migrations:")
    if found and not inspect(connection).has_table(VERSION_TABLE):
        command.stamp(config, found)
        _leave_alembics_table(connection, found)
    command.upgrade(config, "head")


def _leave_alembics_table(connection: Connection, found: str) -> None:
    """Where formats up to 0004 kept their number, and another application may keep its own."""
    connection.execute(text("DELETE FROM alembic_version WHERE version_num = :found"), {"found": found})
    if not connection.scalar(text("SELECT count(*) FROM alembic_version")):
        connection.execute(text("DROP TABLE alembic_version"))
