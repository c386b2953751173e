"""The catalogue at one revision. It never changes: a change makes a new one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.catalogue.attributes import Attribute, Attributes, of_numbers, patched, words_in
from butfor.catalogue.patches import Change, Record, merged
from butfor.ids import UNKNOWN, Ids


def _no_marks() -> Bools:
    return np.zeros(0, bool)


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every item that has ever been listed. An item's index is its number in `ids`: it indexes the
    arrays here, stands for the item throughout the policy, and holds in later revisions."""

    revision: int = 0
    ids: Ids = field(default_factory=Ids.of)
    listed: Bools = field(default_factory=_no_marks)  # false once removed
    stocked: Bools = field(default_factory=_no_marks)  # what its record says is `available`
    blocked: Bools = field(default_factory=_no_marks)
    values: Floats = field(default_factory=lambda: np.zeros(0))  # NaN where unknown
    attributes: Attributes = field(default_factory=dict)
    words: Attributes = field(default_factory=dict)  # of the attributes that are text, each as a list
    aliases: Ids = field(default_factory=Ids.of)
    owners: Ints = field(default_factory=lambda: np.zeros(0, np.int32))  # each alias's item, or UNKNOWN

    @cached_property
    def current(self) -> Bools:
        """The listed items, less those whose id has become another's alias."""
        superseded, current = self.ids.find_all(self.aliases)[self.owners != UNKNOWN], self.listed.copy()
        current[superseded[superseded != UNKNOWN]] = False
        return current

    @cached_property
    def available(self) -> Bools:
        """The items that may be shown."""
        return self.current & self.stocked & ~self.blocked

    @cached_property
    def value_attribute(self) -> Attribute:
        """The items' values, for a filter."""
        return of_numbers("value", self.values)

    def meant_by(self, sent: Sequence[str]) -> Sequence[str]:
        """These ids with each alias replaced by its item's id. If there is none among them, the very same list."""
        if not len(self.aliases) or not sent or (found := self.aliases.find(sent)).max() == UNKNOWN:
            return sent
        owners = np.where(found == UNKNOWN, UNKNOWN, self.owners[found]).tolist()
        return [id_ if owner == UNKNOWN else self.ids[owner] for id_, owner in zip(sent, owners, strict=True)]

    def knows(self, sent: Sequence[str]) -> Bools:
        """Whether each id is a listed item's, or an alias."""
        indices = self.ids.find(self.meant_by(sent))
        return (indices != UNKNOWN) & self.listed[indices] if len(self.ids) else np.zeros(len(sent), bool)

    def changed(self, changes: Sequence[Change]) -> Self:
        """A copy with these changes applied in order. Its revision is the caller's to set."""
        blank = {"available": True, "blocked": False, "value": None, "attributes": dict.fromkeys(self.attributes)}
        patches: dict[str, Record] = {}
        removed: set[str] = set()
        for item_id, patch in changes:
            patches[item_id] = blank if patch is None else merged(patches.get(item_id, {}), patch)
            (removed.add if patch is None else removed.discard)(item_id)

        ids = _with(self.ids, patches)
        growth = (0, len(ids) - len(self.ids))
        listed, stocked, blocked = (np.pad(marks, growth) for marks in (self.listed, self.stocked, self.blocked))
        values = np.pad(self.values, growth, constant_values=np.nan)
        indices = ids.find(patches)
        stocked[indices[~listed[indices]]] = True
        listed[indices] = True
        by_index = list(zip(indices.tolist(), patches.values(), strict=True))
        for index, patch in by_index:
            if "available" in patch:
                stocked[index] = patch["available"]
            if "blocked" in patch:
                blocked[index] = patch["blocked"]
            if "value" in patch:
                values[index] = np.nan if patch["value"] is None else patch["value"]
        listed[ids.find(removed)] = False
        attributes, words = self.attributes, self.words
        described = [(index, patch["attributes"]) for index, patch in by_index if patch["attributes"]]
        if described or growth[1]:  # else they stay the very same, and so does whatever was worked out from them
            attributes = patched(attributes, described)
            words = patched(words, ((index, words_in(patch, words)) for index, patch in described))
        return replace(
            self,
            ids=ids,
            listed=listed,
            stocked=stocked,
            blocked=blocked,
            values=values,
            attributes=attributes,
            words=words,
        )

    def aliased(self, meanings: Mapping[str, str | None]) -> Self:
        """A copy in which each of these aliases means that item, or none."""
        aliases = _with(self.aliases, meanings)
        owners = np.pad(self.owners, (0, len(aliases) - len(self.aliases)))
        owners[aliases.find(meanings)] = self.ids.find(item_id or "" for item_id in meanings.values())
        return replace(self, aliases=aliases, owners=owners)


def _with(ids: Ids, more: Collection[str]) -> Ids:
    return ids.extended([id_ for id_, number in zip(more, ids.find(more), strict=True) if number == UNKNOWN])
