"""`max_per`: at most so many items with one value of an attribute."""

from collections.abc import Iterable, Mapping, Sequence

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.eligibility import Coded
from butfor.policy.filters import column_for


class Tally:
    """Counts the values in one list as it grows. An item that lacks an attribute is free of its cap, and one that has a
    list counts for each member."""

    def __init__(self, catalogue: Catalogue, max_per: Mapping[str, int], pinned: Iterable[int]) -> None:
        self._caps = [
            (name, column_for(catalogue, name).codes_of, most, dict[int, int]()) for name, most in max_per.items()
        ]
        # Where there is one cap, and no item has several values for it: each item's.
        self._only = column_for(catalogue, *max_per).only_codes if len(max_per) == 1 else None
        for index in pinned:
            for _, codes_of, _, counts in self._caps:
                for code in codes_of(index):
                    counts[code] = counts.get(code, 0) + 1

    def take(self, items: Sequence[int], room: int) -> list[int]:
        """The places of the first of these items that fit, as many as there is room for."""
        places: list[int] = []
        if self._only is not None:  # as most are, and several times as fast
            (_, _, most, counts), last = self._caps[0], len(self._only) - 1
            for place, index in enumerate(items):
                if len(places) == room:
                    break
                if (count := counts.get(code := self._only[min(index, last)], 0)) < most or code == UNKNOWN:
                    places.append(place)
                    counts[code] = count + 1
            counts.pop(UNKNOWN, None)
            return places
        for place, index in enumerate(items):
            if len(places) == room:
                break
            values = [(counts, code, most) for _, codes_of, most, counts in self._caps for code in codes_of(index)]
            for counts, code, most in values:
                if counts.get(code, 0) >= most:
                    break
            else:
                places.append(place)
                for counts, code, _ in values:
                    counts[code] = counts.get(code, 0) + 1
        return places

    @property
    def full(self) -> Coded:
        """The values that have no more room."""
        return tuple(
            (name, tuple(sorted(code for code, count in counts.items() if count >= most)))
            for name, _, most, counts in self._caps
        )
