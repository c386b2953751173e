"""Items' other ids, such as their sizes' SKUs. An alias has one item, and an item's own id is no alias meanwhile."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from sqlalchemy import ColumnElement, Connection, Select, select

from butfor.database.changesets import published_or
from butfor.database.rows import among, insert_rows
from butfor.database.schema import alias_changes, changesets

AliasChange = tuple[str, str | None]  # an alias and the item that it means from now on, if any


def alias_history(*where: ColumnElement[bool], pending: int | None = None) -> Select[str, str]:
    """The changes that count, oldest first."""
    return (
        select(*alias_changes.c["alias_id", "item_id"])
        .join(changesets, changesets.c.id == alias_changes.c.batch_id)
        .where(published_or(pending), *where)
        .order_by(changesets.c.revision.nulls_last(), alias_changes.c.line)
    )


def owners_of(
    connection: Connection, ids: Collection[str], *where: ColumnElement[bool], pending: int | None = None
) -> dict[str, str]:
    """The item that each of these ids means, for those that are aliases."""
    return _owners(connection, among(connection, alias_changes.c.alias_id, list(ids)), *where, pending=pending)


def aliases_of(connection: Connection, item_ids: Collection[str], pending: int | None = None) -> dict[str, list[str]]:
    """For those of these items that have any."""
    ever = select(alias_changes.c.alias_id).where(among(connection, alias_changes.c.item_id, list(item_ids)))
    theirs, wanted = defaultdict(list), set(item_ids)
    for alias, item_id in _owners(
        connection, alias_changes.c.alias_id.in_(ever.correlate(None)), pending=pending
    ).items():
        if item_id in wanted:
            theirs[item_id].append(alias)
    return dict(theirs)


def _owners(connection: Connection, *where: ColumnElement[bool], pending: int | None) -> dict[str, str]:
    latest = dict(connection.execute(alias_history(*where, pending=pending)).all())
    return {alias: item_id for alias, item_id in latest.items() if item_id is not None}


def write_alias_changes(
    connection: Connection, changeset_id: int, changes: Sequence[AliasChange], start: int = 0
) -> None:
    """Add changes to a changeset, numbering them from `start`."""
    rows = [
        {"batch_id": changeset_id, "line": line, "alias_id": alias, "item_id": item_id}
        for line, (alias, item_id) in enumerate(changes, start)
    ]
    insert_rows(connection, alias_changes, rows)


class AliasEditor:
    """Works out the changes that give some items their aliases."""

    def __init__(self, connection: Connection, ids: Collection[str], pending: int | None = None) -> None:
        """`ids` are all the items and aliases that it will be told of."""
        self._owners = owners_of(connection, ids, pending=pending)
        self._aliases: dict[str, set[str]] = defaultdict(set)
        for item_id, theirs in aliases_of(connection, {*ids, *self._owners.values()}, pending).items():
            self._aliases[item_id].update(theirs)
            self._owners |= dict.fromkeys(theirs, item_id)
        self.changes: list[AliasChange] = []

    def item(self, id_: str) -> str:
        """The one that an id means."""
        return self._owners.get(id_, id_)

    def add(self, item_id: str, aliases: Iterable[str]) -> None:
        """They leave any item that had them. One that was an item itself brings its own aliases along."""
        for alias in aliases:
            if alias != item_id:
                for each in alias, *sorted(self._aliases.get(alias, ())):
                    self.point(each, item_id)

    def replace(self, item_id: str, aliases: Collection[str]) -> None:
        """As `add`, and the item's other aliases go."""
        for alias in sorted(self._aliases[item_id].difference(aliases)):
            self.point(alias, None)
        self.add(item_id, aliases)

    def point(self, alias: str, item_id: str | None) -> None:
        """Let one id mean this item, or only itself."""
        if (owner := self._owners.get(alias)) == item_id:
            return
        if owner is not None:
            self._aliases[self._owners.pop(alias)].remove(alias)
        if item_id is not None:
            self._owners[alias] = item_id
            self._aliases[item_id].add(alias)
        self.changes.append((alias, item_id))
