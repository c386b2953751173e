"""A person: the ids that links have joined, and the arms that they have been given."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

MAX_LINKS = 100  # to one person


class Person(NamedTuple):
    """Someone, by any of their ids."""

    ids: Sequence[str]  # their own first, which names them in training; then those linked to it, oldest link first
    earliest_id: str  # whose hash decides for them where they have no enrolment
    enrolments: Mapping[str, tuple[int, str, str]] = MappingProxyType({})  # by experiment: when, by which id, the arm

    def joined_by(self, guest: "Person") -> "Person":
        """As a link would leave them, for when it cannot be stored and read back."""
        if len(guest.ids) > 1 or len(self.ids) > MAX_LINKS or guest.ids[0] in self.ids:
            return self
        earliest = dict(self.enrolments)
        for name, theirs in guest.enrolments.items():
            earliest[name] = min(theirs, earliest.get(name, theirs))
        return Person([*self.ids, *guest.ids], self.earliest_id if len(self.ids) > 1 else guest.earliest_id, earliest)
