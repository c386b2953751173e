"""Which format a database has. Another application may keep its tables in it too, and use Alembic as well."""

from sqlalchemy import Connection, inspect, text

from butfor.database.schema import metadata
from butfor.errors import ButforError

_OF_EVERY_FORMAT = {"state", "batches", "item_changes", "tombstones"}
_OF_THE_LOG = "events", "recommendations", "imported_impressions", "enrolments", "links", "archive"
_NAMES = {*metadata.tables, *_OF_THE_LOG}


def stored_format(connection: Connection) -> str | None:
    """Its last migration, or None if it has none of butfor's. Up to 0004 that stood in Alembic's usual table."""
    has_table = inspect(connection).has_table
    if has_table("butfor_version"):
        query = "SELECT version_num FROM butfor_version"
    elif all(map(has_table, [*_OF_EVERY_FORMAT, "alembic_version"])):
        query = "SELECT max(version_num) FROM alembic_version WHERE version_num IN ('0001', '0002', '0003', '0004')"
    else:
        return None
    found: str | None = connection.scalar(text(query))
    return found


def check_names_are_free(connection: Connection) -> None:
    """Before the tables are first made."""
    inspector = inspect(connection)
    if taken := sorted(_NAMES & set(inspector.get_table_names(inspector.default_schema_name))):
        raise ButforError(
            f"the database already has tables called {', '.join(taken)}, which are not butfor's: give butfor a "
            "database of its own, or a schema, with ?options=-csearch_path%3DNAME in BUTFOR_DATABASE_URL"
        )
