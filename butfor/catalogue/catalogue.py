"""The catalogue at one revision. It never changes: a change makes a new one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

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
        """A copy with these changes applied in order. It shares whatever they leave alone, and its revision."""
        blank = {"available": True, "blocked": False, "value": None, "attributes": dict.fromkeys(self.attributes)}
        patches: dict[str, Record] = {}
        removed: set[str] = set()
        for item_id, patch in changes:
            patches[item_id] = blank if patch is None else merged(patches.get(item_id, {}), patch)
            (removed.add if patch is None else removed.discard)(item_id)

        ids = _with(self.ids, patches)
        indices, size = ids.find(patches), len(ids)
        by_index = list(zip(indices.tolist(), patches.values(), strict=True))

        def said(name: str) -> dict[int, Any]:
            return {index: patch[name] for index, patch in by_index if name in patch}

        is_listed = {index: id_ not in removed for id_, (index, _) in zip(patches, by_index, strict=True)}
        fresh = {index: True for index in is_listed if index >= len(self.ids) or not self.listed[index]}
        attributes, words = self.attributes, self.words
        described = [(index, patch["attributes"]) for index, patch in by_index if patch["attributes"]]
        if described or ids is not self.ids:
            attributes = patched(attributes, described)
            words = patched(words, ((index, words_in(patch, words)) for index, patch in described))
        changed = replace(
            self,
            ids=ids,
            listed=_set(self.listed, size, is_listed, False),
            stocked=_set(self.stocked, size, fresh | said("available"), False),
            blocked=_set(self.blocked, size, said("blocked"), False),
            values=_set(self.values, size, said("value"), np.nan),
            attributes=attributes,
            words=words,
        )
        return changed._knowing(self)

    def at(self, revision: int) -> Self:
        """A copy with this revision."""
        return replace(self, revision=revision)._knowing(self)

    def differs_only_in_stock(self, other: "Catalogue") -> bool:
        """Whether it has the very same items, aliases, attributes and values."""
        return self.attributes is other.attributes and self.owners is other.owners and self.values is other.values

    def _knowing(self, earlier: "Catalogue") -> Self:
        """With what the earlier one has worked out, as far as it still holds."""
        for name, source in ("current", "listed"), ("value_attribute", "values"):
            if name in vars(earlier) and getattr(self, source) is getattr(earlier, source):
                vars(self)[name] = vars(earlier)[name]
        return self

    def aliased(self, meanings: Mapping[str, str | None]) -> Self:
        """A copy in which each of these aliases means that item, or none."""
        aliases = _with(self.aliases, meanings)
        owners = np.pad(self.owners, (0, len(aliases) - len(self.aliases)))
        owners[aliases.find(meanings)] = self.ids.find(item_id or "" for item_id in meanings.values())
        return replace(self, aliases=aliases, owners=owners)


def _with(ids: Ids, more: Collection[str]) -> Ids:
    return ids.extended([id_ for id_, number in zip(more, ids.find(more), strict=True) if number == UNKNOWN])


def _set(column: NDArray[Any], size: int, values: Mapping[int, Any], blank: float) -> NDArray[Any]:
    """Grown to this size, and with these values. If that changes nothing, it is the very same array."""
    indices, new = np.fromiter(values, int, len(values)), np.array(list(values.values()), column.dtype)
    if size == len(column) and np.array_equal(column[indices], new, equal_nan=True):
        return column
    column = np.append(column, np.full(size - len(column), blank, column.dtype))
    column[indices] = new
    return column
