"""Reading the catalogue from its stored changes."""

from dataclasses import replace

from sqlalchemy import Connection, func, select

from butfor.catalogue.aliases import alias_history
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import CHUNK, read_changes
from butfor.database.schema import changesets, item_changes


def load_catalogue(connection: Connection, known: Catalogue | None = None, revision: int | None = None) -> Catalogue:
    """As of the given revision, or the latest. Only what has changed since `known` is read, and if
    nothing has, that very catalogue is returned."""
    catalogue = known or Catalogue()
    where = [changesets.c.revision > catalogue.revision]
    if revision is not None:
        where.append(changesets.c.revision <= revision)
    has_items = select(1).where(item_changes.c.batch_id == changesets.c.id).exists()
    latest = connection.scalar(select(func.max(changesets.c.revision)).where(*where, has_items))
    if latest is None:
        return catalogue
    for changes in read_changes(connection, *where, changesets.c.revision <= latest):
        catalogue = catalogue.changed(changes)
    query = alias_history(*where, changesets.c.revision <= latest)
    with connection.execute(query, execution_options={"yield_per": 5 * CHUNK}) as result:
        for chunk in result.partitions():
            catalogue = catalogue.aliased(dict(chunk))
    return replace(catalogue, revision=latest)
