"""Handling together the queries that can share the work."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")


def in_groups(keys: Sequence[Key], handle: Callable[[Key, list[int]], Iterable[Result]]) -> list[Result]:
    """Calls `handle` once for each distinct key, with the places where it stands. It gives a result for each
    place, and they are returned in the order of `keys`."""
    if len(set(keys)) == 1:  # as for most batches
        return list(handle(keys[0], list(range(len(keys)))))
    groups: dict[Key, list[int]] = defaultdict(list)
    for place, key in enumerate(keys):
        groups[key].append(place)
    results: dict[int, Result] = {}
    for key, places in groups.items():
        results.update(zip(places, handle(key, places), strict=True))
    return [results[place] for place in range(len(keys))]
