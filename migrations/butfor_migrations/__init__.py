"""The database's history, as the Alembic migrations that `butfor migrate` runs.

A format is named after its last migration. Release 0.1.0 wrote format 0001, and release 0.8.0 wrote format 0007.
"""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, text

VERSION_TABLE = "butfor_version"
_FIRST_FORMAT = "0001"


class MigrationRefusedError(Exception):
    """A migration would destroy something that a user has added to the database. The message says what to do."""


def upgrade(connection: Connection, stored_format: str | None, target: str = "head") -> None:
    """Migrate the database from `stored_format` to `target`, by default the latest, in the caller's transaction.

    `stored_format` is None for a database that has none of butfor's tables yet.
    """
    config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
    config.set_main_option("script_location", "butfor_migrations:")
    if stored_format == _FIRST_FORMAT:
        command.stamp(config, _FIRST_FORMAT)
        _leave_alembics_table(connection)
    command.upgrade(config, target)


def _leave_alembics_table(connection: Connection) -> None:
    """Take release 0.1.0's row out of `alembic_version`, and drop that table unless another application uses it."""
    connection.execute(text("DELETE FROM alembic_version WHERE version_num = :format"), {"format": _FIRST_FORMAT})
    if not connection.scalar(text("SELECT count(*) FROM alembic_version")):
        connection.execute(text("DROP TABLE alembic_version"))
