"""What is known of items and users, kept as merge patches in the order of their revisions."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter

import orjson
from sqlalchemy import ColumnElement, Connection, Select, Table, select

from butfor.catalogue.aliases import AliasEditor, owners_of, write_alias_changes
from butfor.catalogue.patches import Change, Record, applied
from butfor.database.changesets import begin_changeset, publish_changeset
from butfor.database.locks import lock_until_commit
from butfor.database.rows import among, insert_rows, to_json
from butfor.database.schema import changesets, item_changes

CHUNK = 20_000


def id_column(table: Table) -> str:
    """The name of the id in a table of changes."""
    return "item_id" if table is item_changes else "user_id"


def read_changes(connection: Connection, *where: ColumnElement[bool]) -> Iterator[list[Change]]:
    """The catalogue's history, in chunks."""
    query = _patches(item_changes).where(*where).order_by(changesets.c.revision, item_changes.c.line)
    with connection.execute(query, execution_options={"yield_per": CHUNK}) as result:
        for chunk in result.partitions(CHUNK):
            yield [(id_, orjson.loads(patch)) for id_, patch in chunk]


def all_records(connection: Connection, table: Table, since: int | None = None) -> Iterator[tuple[str, Record]]:
    """Every item's or user's record, or those changed `since` an instant; in order of id and never all in memory."""
    query, key = _by_id(table), id_column(table)
    if since is not None:
        recent = select(changesets.c.id).where(changesets.c.published_at >= since).correlate(None)
        query = query.where(table.c[key].in_(select(table.c[key]).where(table.c.batch_id.in_(recent)).correlate(None)))
    with connection.execute(query, execution_options={"yield_per": CHUNK}) as result:
        yield from _fold(result)


def records_of(
    connection: Connection, table: Table, ids: Sequence[str], *where: ColumnElement[bool]
) -> dict[str, Record]:
    """The records of those ids that have one, perhaps by only some of the changesets."""
    theirs = among(connection, table.c[id_column(table)], ids)
    return dict(_fold(connection.execute(_by_id(table).where(theirs, *where))))


def stated_items(connection: Connection, *where: ColumnElement[bool]) -> set[str]:
    """The items that an items file or an upsert has named, and not only a log."""
    stating = select(changesets.c.id).filter_by(kind="items")
    return set(connection.scalars(select(item_changes.c.item_id).where(item_changes.c.batch_id.in_(stating), *where)))


def ever_listed(connection: Connection, ids: Sequence[str]) -> set[str]:
    """Those of these ids that the catalogue has or has had, as an item or an alias."""
    listed = select(item_changes.c.item_id).where(among(connection, item_changes.c.item_id, ids))
    return {*connection.scalars(listed.distinct()), *owners_of(connection, ids)}


def _patches(table: Table) -> Select[str, str]:
    return (
        select(table.c[id_column(table)], table.c.patch)
        .join(changesets, changesets.c.id == table.c.batch_id)
        .where(changesets.c.revision.is_not(None))
    )


def _by_id(table: Table) -> Select[str, str]:
    return _patches(table).order_by(table.c[id_column(table)], changesets.c.revision, table.c.line)


def _fold(rows: Iterable[Sequence[str]]) -> Iterator[tuple[str, Record]]:
    for id_, history in groupby(rows, itemgetter(0)):
        record = None
        for _, text in history:
            record = None if (patch := orjson.loads(text)) is None else applied(record, patch)
        if record:
            yield id_, record


def write_changes(
    connection: Connection, table: Table, changeset_id: int, changes: Sequence[Change], start: int = 0
) -> None:
    """Add changes to a changeset, numbering them from `start`."""
    key = id_column(table)
    rows = [
        {"batch_id": changeset_id, "line": line, key: id_, "patch": to_json(patch)}
        for line, (id_, patch) in enumerate(changes, start)
    ]
    insert_rows(connection, table, rows)


def upsert(connection: Connection, kind: str, table: Table, changes: Sequence[Change]) -> int:
    """Apply a few changes, in order, in the caller's transaction. Returns their revision."""
    changeset_id = begin_changeset(connection, kind)
    if kind == "items":
        changes = _with_aliases_written(connection, changeset_id, changes)
    write_changes(connection, table, changeset_id, changes)
    return publish_changeset(connection, changeset_id, len(changes))


def _with_aliases_written(connection: Connection, changeset_id: int, changes: Sequence[Change]) -> list[Change]:
    """Each change under the id of the item that it means, and without its `alias_ids`."""
    named = {id_ for item_id, patch in changes for id_ in (item_id, *((patch or {}).get("alias_ids") or ()))}
    lock_until_commit(connection, "aliases")
    editor, resolved = AliasEditor(connection, named), list[Change]()
    for sent_id, patch in changes:
        item_id, patch = editor.item(sent_id), dict(patch or {})
        if "alias_ids" in patch:
            editor.replace(item_id, patch.pop("alias_ids") or ())
        resolved.append((item_id, patch))
    write_alias_changes(connection, changeset_id, editor.changes)
    return resolved
