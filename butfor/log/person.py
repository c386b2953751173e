"""A person: the ids that links have joined, and the arms that they have been given."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from butfor.times import FOREVER

MAX_LINKS = 100  # to one person


class Person(NamedTuple):
    """Someone, by any of their ids."""

    ids: Sequence[str]  # their own first, which names them in training; then those linked to it, oldest link first
    asked_at: Sequence[int] = (0,)  # for each of the linked ones, when it last asked for a list as a guest; else 0
    enrolments: Mapping[str, tuple[int, str, str]] = MappingProxyType({})  # by experiment: when, by which id, the arm

    def earliest_id(self, since: int) -> str:
        """The first that has asked as a guest since this instant, or else their own.

        An experiment hashes this one. If an id from before it decided, customers who had just browsed outside its
        traffic would enrol as they log in at the cart, and drown the lift in purchases that no arm had a part in.
        """
        if len(self.ids) == 1:
            return self.ids[0]
        return next((id_ for id_, at in zip(self.ids, self.asked_at, strict=True) if at > since), self.ids[0])

    def joined_by(self, guest: "Person", *, has_asked: bool) -> "Person":
        """As a link would leave them, for when it cannot be stored and read back. `has_asked` is of the guest."""
        if len(guest.ids) > 1 or len(self.ids) > MAX_LINKS or guest.ids[0] in self.ids:
            return self
        earliest = dict(self.enrolments)
        for name, theirs in guest.enrolments.items():
            earliest[name] = min(theirs, earliest.get(name, theirs))
        return Person([*self.ids, *guest.ids], [*self.asked_at, FOREVER if has_asked else 0], earliest)
