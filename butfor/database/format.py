"""Finding out which format a database has, when another application may share it and use Alembic too."""

from sqlalchemy import Connection, inspect, text

from butfor.database.schema import VERSION, metadata
from butfor.errors import ButforError

_FIRST_FORMAT = "0001"  # release 0.1.0's, which is recorded in Alembic's usual table
_OLDEST_IN_OWN_TABLE = "0007"  # release 0.8.0's; no release wrote the formats between the two

_TABLES_OF_THE_FIRST_FORMAT = "state", "batches", "item_changes", "tombstones", "alembic_version"
_TABLES_OF_THE_LOG = "events", "recommendations", "imported_impressions", "enrolments", "links", "archive"
_RESERVED_NAMES = {*metadata.tables, *_TABLES_OF_THE_LOG}

_UNRELEASED = "the database has a format that no release of butfor wrote: first run release 0.8.0's `butfor migrate`"


def read_format(connection: Connection) -> str | None:
    """Return the number of the last migration that the database has had, or None if butfor has never migrated it.

    Raises ButforError if the format is from a newer butfor, or was never released.
    """
    has_table = inspect(connection).has_table
    if has_table("butfor_version"):
        stored_format: str | None = connection.scalar(text("SELECT version_num FROM butfor_version"))
        if stored_format and stored_format > VERSION:
            raise ButforError(f"the database has format {stored_format}, from a newer butfor: upgrade")
        if stored_format and stored_format < _OLDEST_IN_OWN_TABLE:
            raise ButforError(_UNRELEASED)
        return stored_format
    if all(map(has_table, _TABLES_OF_THE_FIRST_FORMAT)):
        if _FIRST_FORMAT not in connection.scalars(text("SELECT version_num FROM alembic_version")).all():
            raise ButforError(_UNRELEASED)
        return _FIRST_FORMAT
    return None


def check_names_are_free(connection: Connection) -> None:
    """Raise ButforError if a database that butfor has never migrated has tables with names that butfor needs."""
    inspector = inspect(connection)
    existing = inspector.get_table_names(inspector.default_schema_name)
    if taken := sorted(_RESERVED_NAMES.intersection(existing)):
        raise ButforError(
            f"the database already has tables called {', '.join(taken)}, which are not butfor's: give butfor a "
            "database of its own, or a schema, with ?options=-csearch_path%3DNAME in BUTFOR_DATABASE_URL"
        )
