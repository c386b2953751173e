"""The database's history, as Alembic migrations. `butfor migrate` runs them."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def upgrade(connection: Connection) -> None:
    """Bring the database up to date, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "butfor_migrations:")
    command.upgrade(config, "head")
