"""The catalogue at one revision. It never changes: a change makes a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from sqlalchemy import Connection, func, select

from butfor.arrays import Bools, Floats
from butfor.attributes import Attributes, patched
from butfor.ids import UNKNOWN, Ids
from butfor.storage.changes import Change, Record, merged, read_changes
from butfor.storage.schema import batches, item_changes


@dataclass(frozen=True, eq=False)
class Catalogue:
    """An item's slot, its number in `ids`, indexes the arrays and holds in later revisions."""

    revision: int = 0
    ids: Ids = field(default_factory=Ids.of)
    listed: Bools = field(default_factory=lambda: np.zeros(0, bool))  # false once removed
    available: Bools = field(default_factory=lambda: np.zeros(0, bool))
    values: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # NaN where unknown
    attributes: Attributes = field(default_factory=dict)

    def updated(self, connection: Connection, until: int | None = None) -> Self:
        """As of the given revision, or the latest."""
        where = [batches.c.revision > self.revision]
        if until is not None:
            where.append(batches.c.revision <= until)
        has_items = select(1).where(item_changes.c.batch_id == batches.c.id).exists()
        latest = connection.scalar(select(func.max(batches.c.revision)).where(*where, has_items))
        if latest is None:
            return self
        catalogue = self
        for changes in read_changes(connection, *where, batches.c.revision <= latest):
            catalogue = catalogue.changed(changes)
        return replace(catalogue, revision=latest)

    def changed(self, changes: Sequence[Change]) -> Self:
        blank = {"available": True, "value": None, "attributes": dict.fromkeys(self.attributes)}
        patches: dict[str, Record] = {}
        removed: set[str] = set()
        for item_id, patch in changes:
            patches[item_id] = blank if patch is None else merged(patches.get(item_id, {}), patch)
            (removed.add if patch is None else removed.discard)(item_id)

        found = self.ids.find(patches)
        ids = self.ids.extended([i for i, n in zip(patches, found, strict=True) if n == UNKNOWN])
        growth = (0, len(ids) - len(self.ids))
        listed, available = np.pad(self.listed, growth), np.pad(self.available, growth)
        values = np.pad(self.values, growth, constant_values=np.nan)
        slots = ids.find(patches)
        available[slots[~listed[slots]]] = True
        listed[slots] = True
        by_slot = list(zip(slots.tolist(), patches.values(), strict=True))
        for slot, patch in by_slot:
            if "available" in patch:
                available[slot] = patch["available"]
            if "value" in patch:
                values[slot] = np.nan if patch["value"] is None else patch["value"]
        listed[ids.find(removed)] = False
        attributes = patched(self.attributes, ((s, patch["attributes"]) for s, patch in by_slot))
        return type(self)(self.revision, ids, listed, available & listed, values, attributes)
