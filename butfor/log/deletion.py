"""Deleting from the log: a person's rows, an import's, or all that are old."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, func, select

from butfor.database.chunks import delete_in_chunks
from butfor.database.database import Database
from butfor.database.schema import changesets
from butfor.log.links import delete_imported_links
from butfor.log.tables import IMPORTED, enrolments, events, imported_impressions, recommendations


def delete_imported_impressions_of(connection: Connection, ids: Sequence[str]) -> None:
    """Apart from a person's other rows, since it scans the table and should hold no lock meanwhile."""
    connection.execute(delete(imported_impressions).where(imported_impressions.c.user_id.in_(ids)))


def delete_activity_of(connection: Connection, ids: Sequence[str]) -> int:
    """A person's recommendations, events and enrolments. Returns the latest time that an event bore, or 0."""
    latest = connection.scalar(select(func.max(events.c.timestamp)).where(events.c.user_id.in_(ids)))
    for table in recommendations, events, enrolments:
        connection.execute(delete(table).where(table.c.user_id.in_(ids)))
    return int(latest or 0)


def delete_import(database: Database, changeset_id: int) -> None:
    """The impressions, events and links that one import brought."""
    delete_imported_links(database, changeset_id)
    for table in IMPORTED.values():
        delete_in_chunks(database, table, table.c.batch_id == changeset_id)


def delete_before(database: Database, before: int) -> dict[str, int]:
    """Returns how many rows went, by table. An imported impression with no time is as old as its import."""
    old_imports = select(changesets.c.id).where(changesets.c.created_at < before)
    imported = imported_impressions.c
    undated = imported.timestamp.is_(None) & imported.batch_id.in_(old_imports)
    old = {  # Recommendations first: one that outlived its events would look ignored.
        recommendations: recommendations.c.timestamp < before,
        events: events.c.timestamp < before,
        imported_impressions: (imported.timestamp < before) | undated,
    }
    return {str(table.name): delete_in_chunks(database, table, where) for table, where in old.items()}
