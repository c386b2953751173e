"""Deleting from the database and the archive alike: an import's rows, or all that are old."""

from sqlalchemy import ColumnElement, Table, select, text

from butfor.database.chunks import delete_in_chunks
from butfor.database.database import Database
from butfor.database.schema import changesets
from butfor.log.archive.rewriting import remove
from butfor.log.links import delete_imported_links
from butfor.log.partitions import drop_partition, partitions_before
from butfor.log.tables import IMPORTED, archived_events, events, imported_impressions, recommendations


def delete_import(database: Database, changeset_id: int) -> None:
    """The impressions, events and links that one import brought."""
    delete_imported_links(database, changeset_id)
    for table in IMPORTED.values():
        _delete(database, table, table.c.batch_id == changeset_id)
    delete_in_chunks(database, archived_events, archived_events.c.batch_id == changeset_id)


def delete_before(database: Database, before: int) -> dict[str, int]:
    """Returns how many rows went, by table. An imported impression with no time is as old as its import."""
    old_imports = select(changesets.c.id).where(changesets.c.created_at < before)
    imported = imported_impressions.c
    undated = imported.timestamp.is_(None) & imported.batch_id.in_(old_imports)
    dropped = sum(_drop(database, name) for name in partitions_before(database, before))
    deleted = {  # Recommendations first: one that outlived its events would look ignored.
        "recommendations": dropped + _delete(database, recommendations, recommendations.c.timestamp < before),
        "events": _delete(database, events, events.c.timestamp < before),
        "imported_impressions": _delete(database, imported_impressions, (imported.timestamp < before) | undated),
    }
    delete_in_chunks(database, archived_events, archived_events.c.timestamp < before)
    return deleted


def _delete(database: Database, table: Table, where: ColumnElement[bool]) -> int:
    return remove(database, table, where) + delete_in_chunks(database, table, where)


def _drop(database: Database, partition: str) -> int:
    with database.read() as connection:
        rows: int = connection.execute(text(f"SELECT count(*) FROM {partition}")).scalar_one()
    drop_partition(database, partition)
    return rows
