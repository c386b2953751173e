"""The catalogue at one revision. It never changes: a change makes a new one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.catalogue.attributes import Attributes, patched, words_in
from butfor.catalogue.patches import Change, Record, merged
from butfor.ids import UNKNOWN, Ids


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every item that has ever been listed. An item's index is its number in `ids`: it indexes the
    arrays here, stands for the item throughout the policy, and holds in later revisions."""

    revision: int = 0
    ids: Ids = field(default_factory=Ids.of)
    listed: Bools = field(default_factory=lambda: np.zeros(0, bool))  # false once removed
    available: Bools = field(default_factory=lambda: np.zeros(0, bool))
    values: Floats = field(default_factory=lambda: np.zeros(0, np.float32))  # NaN where unknown
    attributes: Attributes = field(default_factory=dict)
    words: Attributes = field(default_factory=dict)  # of the attributes that are text, each as a list

    def changed(self, changes: Sequence[Change]) -> Self:
        """A copy with these changes applied in order. Its revision is the caller's to set."""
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
        indices = ids.find(patches)
        available[indices[~listed[indices]]] = True
        listed[indices] = True
        by_index = list(zip(indices.tolist(), patches.values(), strict=True))
        for index, patch in by_index:
            if "available" in patch:
                available[index] = patch["available"]
            if "value" in patch:
                values[index] = np.nan if patch["value"] is None else patch["value"]
        listed[ids.find(removed)] = False
        attributes, words = self.attributes, self.words
        described = [(index, patch["attributes"]) for index, patch in by_index if patch["attributes"]]
        if described or growth[1]:  # else they stay the very same, and so does whatever was worked out from them
            attributes = patched(attributes, described)
            words = patched(words, ((index, words_in(patch, words)) for index, patch in described))
        return type(self)(self.revision, ids, listed, available & listed, values, attributes, words)
