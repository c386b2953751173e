"""Aliases: other ids for an item, such as the SKUs of its sizes.

An alias means one item at a time, which is its owner. An item's own id is not an alias meanwhile.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, Select, select

from butfor.database.changesets import published_or
from butfor.database.rows import among, insert_rows
from butfor.database.schema import alias_changes, changesets

AliasChange = tuple[str, str | None]  # an alias, and the id of the item that it means from now on, if any


def alias_history(*where: ColumnElement[bool], pending: int | None = None) -> Select[str, str]:
    """Build the query for the published changes to aliases that match, as (alias, item id) rows, oldest first.

    `pending` is the id of an unpublished changeset whose changes should count too. They come last.
    """
    return (
        select(*alias_changes.c["alias_id", "item_id"])
        .join(changesets, changesets.c.id == alias_changes.c.batch_id)
        .where(published_or(pending), *where)
        .order_by(changesets.c.revision.nulls_last(), alias_changes.c.line)
    )


def owners_of(
    connection: Connection, ids: Collection[str], *where: ColumnElement[bool], pending: int | None = None
) -> dict[str, str]:
    """Map each of these ids that is an alias to the id of the item that it means. Other ids are left out.

    `where` limits the changes that count, and `pending` is the id of an unpublished changeset that counts too.
    """
    is_asked_for = among(connection, alias_changes.c.alias_id, list(ids))
    return _read_owners(connection, is_asked_for, *where, pending=pending)


def aliases_of(connection: Connection, item_ids: Collection[str], pending: int | None = None) -> dict[str, list[str]]:
    """Map each of these items to its current aliases. Items that have none are left out.

    `pending` is the id of an unpublished changeset that counts too.
    """
    ever_owned = select(alias_changes.c.alias_id).where(among(connection, alias_changes.c.item_id, list(item_ids)))
    owners = _read_owners(connection, alias_changes.c.alias_id.in_(ever_owned.correlate(None)), pending=pending)
    wanted = set(item_ids)
    aliases = defaultdict(list)
    for alias, item_id in owners.items():
        if item_id in wanted:
            aliases[item_id].append(alias)
    return dict(aliases)


def _read_owners(connection: Connection, *where: ColumnElement[bool], pending: int | None) -> dict[str, str]:
    """Map each alias to its owner, by the latest of the matching changes."""
    latest = dict(connection.execute(alias_history(*where, pending=pending)).all())
    return {alias: item_id for alias, item_id in latest.items() if item_id is not None}


def write_alias_changes(
    connection: Connection, changeset_id: int, changes: Sequence[AliasChange], start: int = 0
) -> None:
    """Store these changes to aliases in a changeset, with line numbers that count from `start`.

    Each change is an alias and the id of the item that it means from now on, or None if it stops being an alias.
    """
    rows = [
        {"batch_id": changeset_id, "line": line, "alias_id": alias, "item_id": item_id}
        for line, (alias, item_id) in enumerate(changes, start)
    ]
    insert_rows(connection, alias_changes, rows)


class AliasEditor:
    """An in-memory copy of some items' aliases, which collects in `changes` the edits that are made to it.

    It writes nothing: pass `changes` to `write_alias_changes`.
    """

    def __init__(self, connection: Connection, ids: Collection[str], pending: int | None = None) -> None:
        """Read the current aliases of the items that `ids` name, whether by an item's own id or by an alias.

        `ids` must include every item and alias that will be edited. `pending` is the id of an unpublished changeset
        that counts too.
        """
        self._owners = owners_of(connection, ids, pending=pending)
        self._aliases: dict[str, set[str]] = defaultdict(set)  # by item id
        for item_id, aliases in aliases_of(connection, {*ids, *self._owners.values()}, pending).items():
            self._aliases[item_id].update(aliases)
            self._owners |= dict.fromkeys(aliases, item_id)
        self.changes: list[AliasChange] = []

    def item(self, id_: str) -> str:
        """Return the id of the item that this id means, which is the id itself unless it is an alias."""
        return self._owners.get(id_, id_)

    def add(self, item_id: str, aliases: Iterable[str]) -> None:
        """Give the item these aliases besides its present ones, taking each from any other item that had it.

        An alias that was an item itself brings that item's aliases along.
        """
        for alias in aliases:
            if alias == item_id:
                continue
            inherited = sorted(self._aliases.get(alias, ()))
            for id_ in alias, *inherited:
                self.point(id_, item_id)

    def replace(self, item_id: str, aliases: Collection[str]) -> None:
        """Remove the item's aliases that are not among these, and then add these."""
        for alias in sorted(self._aliases[item_id].difference(aliases)):
            self.point(alias, None)
        self.add(item_id, aliases)

    def point(self, alias: str, item_id: str | None) -> None:
        """Make one id an alias of the given item, or with None make it no alias at all."""
        owner = self._owners.get(alias)
        if owner == item_id:
            return
        if owner is not None:
            del self._owners[alias]
            self._aliases[owner].remove(alias)
        if item_id is not None:
            self._owners[alias] = item_id
            self._aliases[item_id].add(alias)
        self.changes.append((alias, item_id))
