"""Storing changes to items."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

from butfor.catalogue.changes import upsert
from butfor.catalogue.patches import Change
from butfor.database.chunks import WRITE_ROWS
from butfor.database.schema import item_changes
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher


class ItemWriter:
    """Calls that come while the last change is being taken up share the next commit. So a warehouse that sends each
    change of stock by itself makes few revisions."""

    def __init__(self, database: GuardedDatabase, watcher: Watcher) -> None:
        self._database, self._watcher = database, watcher
        self._batches = Batcher(self._write, share=lambda changes: len(changes) / WRITE_ROWS)

    async def upsert(self, changes: Sequence[Change]) -> None:
        """It returns once this worker obeys them."""
        await self._batches.submit(changes)

    async def _write(self, calls: Sequence[Sequence[Change]]) -> list[None]:
        job = partial(upsert, kind="items", table=item_changes, changes=list(chain.from_iterable(calls)))
        await self._watcher.catch_up(await self._database.admin_write(job))
        return [None] * len(calls)
