"""Importing items and users, as patches. Only what changes something is kept."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from sqlalchemy import Connection, Table

from butfor.catalogue.aliases import AliasChange, AliasEditor, write_alias_changes
from butfor.catalogue.changes import records_of, stated_items, write_changes
from butfor.catalogue.patches import Change, Record, applied, difference
from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.chunks import WRITE_ROWS
from butfor.database.database import Database
from butfor.database.rows import among
from butfor.database.schema import item_changes, user_changes
from butfor.files.layout import Layout
from butfor.files.reader import FileReader
from butfor.imports.lock import import_lock
from butfor.imports.merging import Entry, entries
from butfor.imports.staging import Staged
from butfor.imports.variants import Products
from butfor.people.tombstones import Tombstones


@dataclass
class ItemCounts:
    """What a file of items does to the catalogue."""

    items: int = 0  # that it names
    added: int = 0
    changed: int = 0
    sold_out: int = 0  # of the changed: those that it makes unavailable
    absorbed: int = 0  # items of an earlier file or upsert, whose ids it makes aliases


def item_changes_of(
    database: Database, products: Products, counts: ItemCounts, *, snapshot: bool, pending: int | None = None
) -> Iterator[tuple[list[Change], list[AliasChange]]]:
    """What the file changes, a chunk at a time, adding to `counts`. `pending` is the changeset that they go into."""
    reader = products.rows.reader
    for chunk in entries(products.rows):
        ids = [entry.id for entry in chunk]
        with database.read() as connection:
            records = records_of(connection, item_changes, ids)
            # An item that only a log has named is written although nothing changes, so that no undo removes it.
            stated = stated_items(connection, among(connection, item_changes.c.item_id, ids))
            aliases, realiased = _alias_changes(connection, products, chunk, pending)
            taken = among(connection, item_changes.c.item_id, [alias for alias, item_id in aliases if item_id])
            counts.absorbed += len(stated_items(connection, taken)) if aliases else 0
        patches = {
            id_: _news(records.get(id_), {"available": True} | patch if snapshot else patch, reader.tabled)
            for id_, _, patch, _ in chunk
        }
        if reader.layout and "available" not in {*reader.options.columns, *reader.sources.get("available", ())}:
            _keep_withheld(reader, reader.layout, records, patches)
        changes: list[Change] = []
        for id_, patch in patches.items():
            record = records.get(id_)
            is_changed = bool(patch) or id_ in realiased
            if is_changed or record is None or id_ not in stated:
                changes.append((id_, patch))
            counts.added += record is None
            counts.changed += record is not None and is_changed
            counts.sold_out += record is not None and patch.get("available") is False
        counts.items += len(chunk)
        yield changes, aliases


def _keep_withheld(
    reader: FileReader, layout: Layout, records: Mapping[str, Record], patches: dict[str, Record]
) -> None:
    """A file of only some columns, such as stock, does not release an item that an earlier one gave as a draft."""
    if released := [id_ for id_, patch in patches.items() if patch.get("available") and id_ in records]:
        unsaid = [{k: v for k, v in records[id_]["attributes"].items() if k not in reader.others} for id_ in released]
        for id_ in compress(released, layout.withholds(unsaid)):
            del patches[id_]["available"]


def _alias_changes(
    connection: Connection, products: Products, chunk: Sequence[Entry], pending: int | None
) -> tuple[list[AliasChange], set[str]]:
    """And the items that they are of. A layout only adds aliases, since old orders name variants that are gone."""
    if not products.has_own_ids:
        return [], set()
    editor = AliasEditor(connection, {id_ for entry in chunk for id_ in (entry.id, *(entry.alias_ids or ()))}, pending)
    give, changed = editor.add if products.rows.reader.layout else editor.replace, set()
    for item_id, _, _, alias_ids in chunk:
        so_far = len(editor.changes)
        editor.point(item_id, None)
        if alias_ids is not None:
            give(item_id, [alias for alias in alias_ids if products.disputed.get(alias, item_id) == item_id])
        if len(editor.changes) > so_far:
            changed.add(item_id)
    return editor.changes, changed


def _news(record: Record | None, patch: Record, tabled: Collection[str]) -> Record:
    """What differs from the record. A nightly snapshot is mostly old. An attribute that is `tabled` and not stated had
    only empty cells, and goes."""
    emptied = {name: None for name in (record["attributes"] if record else ()) if name in tabled}
    return difference(record, applied(record, patch | {"attributes": emptied | patch["attributes"]}))


def import_items(database: Database, products: Products) -> ItemCounts:
    """Store a checked file of items."""
    with import_lock(database):
        with database.write() as connection:
            changeset_id = begin_changeset(connection, "items", file=products.rows.reader.name)
        counts, _ = write_items(database, products, changeset_id, snapshot=False)
        with database.write() as connection:
            publish_changeset(connection, changeset_id, counts.items)
    return counts


def write_items(database: Database, products: Products, changeset_id: int, *, snapshot: bool) -> tuple[ItemCounts, int]:
    """Into a changeset. Also returns how many patches that took."""
    counts, patches, aliased = ItemCounts(), 0, 0
    for changes, aliases in item_changes_of(database, products, counts, snapshot=snapshot, pending=changeset_id):
        if changes:
            with database.write_chunk() as connection:
                write_changes(connection, item_changes, changeset_id, changes, patches)
                write_alias_changes(connection, changeset_id, aliases, aliased)
        patches, aliased = patches + len(changes), aliased + len(aliases)
        products.rows.progress("writing", counts.items, len(products.rows.distinct("item_id")))
    return counts, patches


def import_users(database: Database, staged: Staged) -> int:
    """Store a checked file of users. Returns how many. An erased user is passed over: a file cannot show that it is
    newer than the erasure."""
    with import_lock(database):
        with database.write() as connection:
            changeset_id = begin_changeset(connection, "users", file=staged.reader.name)
        imported, written, tombstones = 0, 0, Tombstones()
        for chunk in entries(staged):
            ids = [entry.id for entry in chunk]
            with database.read() as connection:
                tombstones, users = tombstones.updated(connection), records_of(connection, user_changes, ids)
            erased = tombstones.among(ids)
            patches = {
                id_: _news(users.get(id_), patch, staged.reader.tabled)
                for id_, _, patch, _ in chunk
                if id_ not in erased
            }
            changes: list[Change] = [(id_, patch) for id_, patch in patches.items() if patch or id_ not in users]
            written += write_in_chunks(database, user_changes, changeset_id, changes, written)
            staged.progress("writing", imported := imported + len(patches), staged.rows)
        with database.write() as connection:
            publish_changeset(connection, changeset_id, imported)
    return imported


def write_in_chunks(
    database: Database, table: Table, changeset_id: int, changes: Sequence[Change], start: int = 0
) -> int:
    """As `write_changes`, in short transactions of its own. Returns how many it wrote."""
    for offset in range(0, len(changes), WRITE_ROWS):
        with database.write_chunk() as connection:
            chunk = changes[offset : offset + WRITE_ROWS]
            write_changes(connection, table, changeset_id, chunk, start + offset)
    return len(changes)
