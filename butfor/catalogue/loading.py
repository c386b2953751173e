"""Reading the catalogue from its latest checkpoint and the changes since."""

from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, func, select

from butfor.catalogue.aliases import alias_history
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import CHUNK, read_changes
from butfor.catalogue.checkpoint import latest_checkpoint, read_checkpoint, store_checkpoint
from butfor.database.database import Database
from butfor.database.locks import BusyError
from butfor.database.schema import alias_changes, changesets, item_changes

CHANGES_A_CHECKPOINT = 20_000  # replayed in a fraction of a second


def load_catalogue(connection: Connection, known: Catalogue | None = None, revision: int | None = None) -> Catalogue:
    """As of the given revision, or the latest. Only what has changed since `known` is read, and if
    nothing has, that very catalogue is returned."""
    catalogue = known or Catalogue()
    start = latest_checkpoint(connection, revision)
    if start > catalogue.revision and (known is None or _are_many(connection, catalogue.revision, start)):
        catalogue = read_checkpoint(connection, start)
    where, first_id = _between(connection, catalogue.revision, revision)
    if first_id is None:
        return catalogue
    has_items = (
        select(1).where(item_changes.c.batch_id == changesets.c.id, item_changes.c.batch_id >= first_id).exists()
    )
    if (latest := connection.scalar(select(func.max(changesets.c.revision)).where(where, has_items))) is None:
        return catalogue
    for changes in read_changes(
        connection, where, changesets.c.revision <= latest, item_changes.c.batch_id >= first_id
    ):
        catalogue = catalogue.changed(changes)
    query = alias_history(where, changesets.c.revision <= latest, alias_changes.c.batch_id >= first_id)
    with connection.execute(query, execution_options={"yield_per": 5 * CHUNK}) as result:
        for chunk in result.partitions():
            catalogue = catalogue.aliased(dict(chunk))
    return catalogue.at(latest)


def keep_checkpoint(database: Database) -> None:
    """Store one, if many changes have come since the last and nobody else is at it."""
    with database.read() as connection:
        is_due = _are_many(connection, latest_checkpoint(connection))
    if is_due:
        with suppress(BusyError), database.lock("checkpoint"):
            with database.read() as connection:
                catalogue = load_catalogue(connection)
            with database.write() as connection:
                store_checkpoint(connection, catalogue)


def _are_many(connection: Connection, after: int, up_to: int | None = None) -> bool:
    """Whether the changes between these revisions are."""
    where, first_id = _between(connection, after, up_to)
    if first_id is None:
        return False
    changes = select(1).select_from(changesets).join(item_changes, item_changes.c.batch_id == changesets.c.id)
    changes = changes.where(where, item_changes.c.batch_id >= first_id)
    return connection.scalar(changes.offset(CHANGES_A_CHECKPOINT - 1).limit(1)) is not None


def _between(connection: Connection, after: int, up_to: int | None) -> tuple[ColumnElement[bool], int | None]:
    """The changesets between these revisions, and the least of their ids. Without that as a bound, Postgres expects
    each to be as large as an import, and reads the whole history."""
    where = changesets.c.revision > after if up_to is None else changesets.c.revision.between(after + 1, up_to)
    return where, connection.scalar(select(func.min(changesets.c.id + 0)).where(where))  # + 0: not by the ids' index
