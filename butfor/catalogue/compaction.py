"""Thinning out the catalogue's old history, such as the stock that an item had a year ago.

A patch goes if later ones have overwritten all that it says. Nothing is rewritten, so the catalogue from the given
revision on is the same at every step. An item's first patch stays, as it gives the item its index.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import orjson
from sqlalchemy import and_, bindparam, delete, select

from butfor.catalogue.changes import CHUNK
from butfor.database.chunks import WRITE_ROWS, delete_in_chunks
from butfor.database.database import Database
from butfor.database.schema import alias_changes, changesets, item_changes

_DELETE = delete(item_changes).filter_by(batch_id=bindparam("of"), line=bindparam("at"))


def compact(database: Database, revision: int) -> int:
    """Earlier revisions can no longer be replayed. Returns how many patches went."""
    is_final = (changesets.c.kind == "items") & (
        ~changesets.c.snapshot | changesets.c.settled.is_not(None)
    )  # never undone
    patches = (
        select(*item_changes.c["item_id", "batch_id", "line", "patch"], is_final)
        .join(changesets, changesets.c.id == item_changes.c.batch_id)
        .where(changesets.c.revision <= revision)
        .order_by(item_changes.c.item_id, changesets.c.revision, item_changes.c.line)
    )
    dropped = 0
    with database.read() as reading, reading.execute(patches, execution_options={"yield_per": CHUNK}) as rows:
        dead = (key for _, history in groupby(rows, itemgetter(0)) for key in _overwritten(list(history)))
        while chunk := sorted(islice(dead, WRITE_ROWS)):
            with database.write_chunk() as connection:
                connection.execute(_DELETE, [{"of": batch_id, "at": line} for batch_id, line in chunk])
            dropped += len(chunk)
    emptied = [~select(1).where(each.c.batch_id == changesets.c.id).exists() for each in (item_changes, alias_changes)]
    delete_in_chunks(
        database, changesets, and_(is_final, ~changesets.c.snapshot, changesets.c.revision <= revision, *emptied)
    )
    return dropped


def _overwritten(history: Sequence[Any]) -> Iterator[tuple[int, int]]:
    """The keys of those of one item's patches."""
    settled: set[object] | None = None  # the fields that later patches set for good, if there are any such patches
    for _, batch_id, line, text, is_final in history[:0:-1]:
        if (patch := orjson.loads(text)) is None:  # a removal, which also clears the record
            continue
        fields = {*(("attributes", name) for name in patch.pop("attributes", ())), *patch}
        if settled is not None and fields <= settled:
            yield batch_id, line
        elif is_final:
            settled = fields | (settled or set())
