"""A snapshot is a file that has the whole catalogue: the items that it lacks are withdrawn."""

from dataclasses import dataclass
from itertools import islice

from sqlalchemy import Column, select, update

from butfor.catalogue.aliases import owners_of, write_alias_changes
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import records_of
from butfor.catalogue.loading import load_catalogue
from butfor.catalogue.patches import Change, difference
from butfor.database.changesets import REVERSED, begin_changeset, publish_changeset
from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.schema import alias_changes, changesets, item_changes
from butfor.errors import ButforError
from butfor.ids import UNKNOWN
from butfor.imports.lock import import_lock
from butfor.imports.records import ItemCounts, write_in_chunks, write_items
from butfor.imports.variants import Products


@dataclass(frozen=True)
class Withdrawal:
    """The items that were available and that a snapshot lacks."""

    item_ids: list[str]
    of: int  # how many were available

    @property
    def share(self) -> float:
        """Of those."""
        return len(self.item_ids) / max(self.of, 1)

    def __str__(self) -> str:
        return f"{len(self.item_ids):,} of the {self.of:,} available items ({self.share:.0%})"


def withdrawal(catalogue: Catalogue, products: Products, max_shrink: float | None) -> Withdrawal:
    """Refuses a snapshot that is likely to be a mistake. An item that becomes an alias is not missing."""
    rows = products.rows
    if rows.reader.rejected or not rows.rows:
        why = "has bad rows, whose items" if rows.reader.rejected else "is empty, so every item"
        raise ButforError(f"the snapshot {why} would become unavailable: nothing was imported")
    stocked = catalogue.current & catalogue.stocked
    absent = stocked.copy()
    for frame in rows.frames(["item_id", "alias_ids"]):
        indices = catalogue.ids.find([*frame["item_id"], *frame["alias_ids"].explode().drop_nulls()])
        absent[indices[indices != UNKNOWN]] = False
    found = Withdrawal([catalogue.ids[index] for index in absent.nonzero()[0].tolist()], int(stocked.sum()))
    if max_shrink is not None and found.share > max_shrink:
        raise ButforError(f"the snapshot lacks {found}, more than --max-shrink {max_shrink:g}: nothing was imported")
    return found


def import_snapshot(
    database: Database, products: Products, max_shrink: float | None = None
) -> tuple[int, ItemCounts, Withdrawal]:
    """Store a checked file of all the items. Returns the import's id, and what it did."""
    with import_lock(database):
        with database.read() as connection:
            withdrawn = withdrawal(load_catalogue(connection), products, max_shrink)
        with database.write() as connection:
            changeset_id = begin_changeset(connection, "items", file=products.rows.reader.name, snapshot=True)
        counts, written = write_items(database, products, changeset_id, snapshot=True)
        sold_out: list[Change] = [(item_id, {"available": False}) for item_id in withdrawn.item_ids]
        write_in_chunks(database, item_changes, changeset_id, sold_out, written)
        with database.write() as connection:
            publish_changeset(connection, changeset_id, counts.items)
    return changeset_id, counts, withdrawn


def reverse_snapshot(database: Database, snapshot_id: int) -> None:
    """Make the catalogue what it would be had the snapshot never come, keeping what has changed since. Its history
    stays, for replaying the lists that were served meanwhile. The caller holds the import lock."""
    others = (changesets.c.id != snapshot_id) & (changesets.c.kind != REVERSED)
    with database.write() as connection:
        changeset_id = begin_changeset(connection, REVERSED)

    def named(column: Column[str]) -> list[list[str]]:
        with database.read() as connection:
            ids = iter(connection.scalars(select(column).where(column.table.c.batch_id == snapshot_id).distinct()))
            return list(iter(lambda: list(islice(ids, WRITE_ROWS)), []))

    for number, ids in enumerate(named(item_changes.c.item_id)):
        with database.read() as connection:
            today, without = (records_of(connection, item_changes, ids, *where) for where in ([], [others]))
        changes = [(id_, difference(today.get(id_), without[id_]) if id_ in without else None) for id_ in ids]
        write_in_chunks(database, item_changes, changeset_id, changes, number * WRITE_ROWS)
    for number, ids in enumerate(named(alias_changes.c.alias_id)):
        with database.write_chunk() as connection:
            owners = owners_of(connection, ids, others)
            write_alias_changes(connection, changeset_id, [(id_, owners.get(id_)) for id_ in ids], number * WRITE_ROWS)
    with database.write() as connection:
        connection.execute(update(changesets).filter_by(id=snapshot_id).values(kind=REVERSED, snapshot=False))
        publish_changeset(connection, changeset_id, 0)
