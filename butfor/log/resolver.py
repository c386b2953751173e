"""What makes rows agree across every use of the log: whose they are, on which item, and which of them count."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain

import polars as pl
from sqlalchemy import ColumnElement, func, select

from butfor.catalogue.aliases import alias_history
from butfor.database.changesets import HIDDEN
from butfor.database.frames import Frames, Rows, is_in_sorted
from butfor.database.schema import changesets
from butfor.log.duplicates import COLUMNS, are_duplicates, contested, fingerprints
from butfor.log.sources import Sources
from butfor.log.views import events, links


class Resolver(Sources):
    """Resolves the links, aliases and duplicates in frames. `LogReader` adds the questions."""

    @cached_property
    def linked(self) -> pl.DataFrame:
        """Each `anonymous_id` that is linked, its `person_id`, from when that counts as known, and when it arrived."""
        return pl.concat(self.in_bulk(select(*links.c["anonymous_id", "person_id", "known_at", "received_at"])))

    def as_people(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With `user_id` naming the person, `sent_id` in its place, and `linked_at`, which is 0 for their own id."""
        sent = rows.with_columns(sent_id="user_id")
        if self.linked.is_empty():
            return sent.with_columns(linked_at=pl.lit(0, pl.Int64))
        known = self.linked.filter(pl.col("anonymous_id").is_in(rows["user_id"].implode())).select(
            "person_id", sent_id="anonymous_id", linked_at="known_at"
        )
        joined = sent.join(known, on="sent_id", how="left", maintain_order="left")
        resolved = joined.with_columns(pl.col("linked_at").fill_null(0), user_id=pl.coalesce("person_id", "sent_id"))
        return resolved.drop("person_id")

    @cached_property
    def aliases(self) -> pl.DataFrame:
        """Each `alias_id` and the `item_id` that it means today, whatever the reader's instant."""
        return pl.concat(self.in_database(alias_history())).unique("alias_id", keep="last").drop_nulls()

    def as_items(self, rows: pl.DataFrame) -> pl.DataFrame:
        """With any `item_id` naming the item itself."""
        if self.aliases.is_empty() or "item_id" not in rows.columns:
            return rows
        met = self.aliases.filter(pl.col("alias_id").is_in(rows["item_id"].implode()))
        return rows.with_columns(pl.col("item_id").replace(met["alias_id"], met["item_id"]))

    def resolved(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Both `as_people` and `as_items`."""
        return self.as_items(self.as_people(rows))

    def resolved_in_bulk(self, query: Rows) -> Frames:
        """`in_bulk`, with `resolved`."""
        _ = self.linked, self.aliases  # first, as the connection will be busy
        return map(self.resolved, self.in_bulk(query))

    def ids_of(self, people: pl.Series) -> pl.Series:
        """All the ids of these people."""
        own = people.unique()
        return own.append(self.linked.filter(pl.col("person_id").is_in(own.implode()))["anonymous_id"])

    @cached_property
    def has_several_origins(self) -> bool:
        """If not, no event is a duplicate."""
        imports = self.execute(select(func.count()).where(changesets.c.kind == "events", ~HIDDEN)).scalar_one()

        def has(where: ColumnElement[bool]) -> bool:
            return self.has_any(select(events.c.origin).where(where))

        return (
            imports > 1 or has(events.c.by_webhook.is_not(None)) or (imports == 1 and has(events.c.batch_id.is_(None)))
        )

    def duplicates(self, *where: ColumnElement[bool], columns: Sequence[str] = ()) -> pl.DataFrame:
        """Among these events, those that repeat another: a hash of each one's id as `key`, and some of its columns."""
        prints, rows = [], []
        none = self.in_database(select(*events.c[COLUMNS]).limit(0))
        for chunk in map(self.resolved, chain(none, contested(self, *where) if self.has_several_origins else ())):
            prints.append(fingerprints(chunk))
            rows.append(chunk.select(*columns, key=pl.col("event_id").hash()))
        return pl.concat(rows).filter(are_duplicates(pl.concat(prints)))

    def without_duplicates(self, read: Callable[[Rows], Frames], query: Rows, *where: ColumnElement[bool]) -> Frames:
        """The rows that are `read` for a query on the events, less those that repeat one that passes `where`."""
        keys = self.duplicates(*where)["key"].sort()
        if keys.is_empty():
            return read(query)
        frames = read(query.add_columns(events.c.event_id.label("key")))
        return (frame.filter(~is_in_sorted(pl.col("key").hash(), keys)).drop("key") for frame in frames)
