"""The rule `max_per`, which allows a list at most so many items with one value of an attribute.

The rule of one item for each group is such a cap too, which the policy adds.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from butfor.catalogue.catalogue import Catalogue
from butfor.policy.eligibility import AttributeCodes
from butfor.policy.filters import shared_column
from butfor.policy.slot_draw import Places


class _Cap(NamedTuple):
    """One attribute's cap, with how many items of the list have each of its values so far."""

    attribute: str
    most: int
    codes_of: Callable[[int], Iterable[int]]  # from an item's index to the codes of its values
    counts: dict[int, int]  # by code


class CapCounter:
    """The counts of the capped attributes' values in one list, as it grows from its pinned items.

    An item that lacks an attribute is free of its cap, and an item that has a list of values counts for each.
    """

    def __init__(self, catalogue: Catalogue, max_per: Mapping[str, int], pinned: Iterable[int]) -> None:
        self._caps = [
            _Cap(name, most, shared_column(catalogue, name).codes_of, counts={}) for name, most in max_per.items()
        ]
        for index in pinned:
            self._count(index)

    @property
    def full_values(self) -> AttributeCodes:
        """The values of each capped attribute that have no room for another item."""
        full = []
        for cap in self._caps:
            codes = sorted(code for code, count in cap.counts.items() if count >= cap.most)
            full.append((cap.attribute, tuple(codes)))
        return tuple(full)

    def admit(self, items: Sequence[int], room: int) -> list[int]:
        """Walk down `items`, count in each one that the caps allow, and return the places in `items` of those.

        The walk stops once `room` items are admitted.
        """
        places: list[int] = []
        for place, index in enumerate(items):
            if len(places) == room:
                break
            if self._fits(index):
                places.append(place)
                self._count(index)
        return places

    def _fits(self, index: int) -> bool:
        for _, most, codes_of, counts in self._caps:
            for code in codes_of(index):
                if counts.get(code, 0) >= most:
                    return False
        return True

    def _count(self, index: int) -> None:
        for _, _, codes_of, counts in self._caps:
            for code in codes_of(index):
                counts[code] = counts.get(code, 0) + 1


class Vacancies:
    """The places at which another item could replace a finished list's own without breaking a cap.

    `by_value` has the places for each value that is *full*, by its attribute and code. An item that has such a value
    can only replace one that has it too. `columns` are the capped attributes.
    """

    def __init__(
        self, catalogue: Catalogue, max_per: Mapping[str, int], ranked: Sequence[int], *, pinned: Sequence[int] = ()
    ) -> None:
        """Count the values of the `ranked` items, one for each place, and of the `pinned`, which cannot be replaced."""
        self.ranked = ranked
        self.everywhere: Places = (1 << len(ranked)) - 1
        self.columns = {name: shared_column(catalogue, name) for name in max_per}
        self.by_value: dict[tuple[str, int], Places] = {}
        for name, column in self.columns.items():
            pinned_codes = [code for index in pinned for code in column.codes_of(index)]
            places_by_code = dict.fromkeys(pinned_codes, 0)
            for place, index in enumerate(ranked):
                for code in column.codes_of(index):
                    places_by_code[code] = places_by_code.get(code, 0) | 1 << place
            for code, places in places_by_code.items():
                excess = places.bit_count() + pinned_codes.count(code) - max_per[name]
                if excess >= 0:
                    self.by_value[name, code] = 0 if excess else places

    def places_for(self, index: int, /) -> Places:
        """Return the places that an item could take. Any of the list's own can take all, by a swap."""
        places = self.everywhere
        if index not in self.ranked:
            for name, column in self.columns.items():
                for code in column.codes_of(index):
                    places &= self.by_value.get((name, code), places)
        return places
