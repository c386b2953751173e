"""Helpers that hand parts of a batch to a function at once, and keep the batch's order."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

Member = TypeVar("Member")
Result = TypeVar("Result")


def map_groups(
    batch: Sequence[Member],
    key: Callable[[Member], Hashable],
    handle: Callable[[Sequence[Member]], Iterable[Result]],
) -> list[Result]:
    """Call `handle` once for each group of members with the same key, and return the results in the batch's order.

    `handle` must give one result for each member of its group. Groups are handled in the order of their first members.
    """
    keys = list(map(key, batch))
    if len(set(keys)) == 1:  # as in most batches
        return list(handle(batch))

    places_by_key: dict[Hashable, list[int]] = defaultdict(list)
    for place, member_key in enumerate(keys):
        places_by_key[member_key].append(place)
    results: dict[int, Result] = {}
    for places in places_by_key.values():
        group = [batch[place] for place in places]
        results.update(zip(places, handle(group), strict=True))
    return [results[place] for place in range(len(batch))]


def update_where(
    batch: list[Member],
    condition: Callable[[Member], object],
    update: Callable[[Sequence[Member]], Iterable[Member]],
) -> None:
    """Replace, in place, the members of a batch that meet `condition` by what `update` makes of them.

    `update` is called once with all those members, and must give one replacement for each. If there are none, it is
    not called.
    """
    places = [place for place, member in enumerate(batch) if condition(member)]
    if places:
        replacements = update([batch[place] for place in places])
        for place, replacement in zip(places, replacements, strict=True):
            batch[place] = replacement
