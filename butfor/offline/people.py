"""People as the service would find them, read straight from the database."""

from collections.abc import Sequence

from sqlalchemy import Connection

from butfor.catalogue.catalogue import Catalogue
from butfor.log.history import HistoryTypes, history_of
from butfor.log.lookups import parse_events, read_people
from butfor.log.person import Person
from butfor.people.attributes import attributes_of_person, read_user_attributes
from butfor.people.tombstones import Tombstones
from butfor.policy.query import Shopper


def people_as_of(
    connection: Connection,
    asking: Sequence[tuple[str, int]],
    types: HistoryTypes,
    catalogue: Catalogue,
    tombstones: Tombstones,
    *,
    with_attributes: bool,
) -> list[tuple[Person, Shopper]]:
    """For each id, with their links and history at an instant. Feedback that came later is no part of it, however it is
    dated: a slow clock would put a click before the impression that it rewards."""
    stored, people = read_people(connection, asking, types), []
    ids = {id_ for person, _ in stored for id_ in person.ids}
    attributes = read_user_attributes(connection, ids) if with_attributes else {}
    for (user_id, at), (person, found) in zip(asking, stored, strict=True):
        known = (event for each in found for event in parse_events(each) if event.imported or event.received_at <= at)
        described, erasures = attributes_of_person(attributes, person.ids), map(tombstones.erased_at, person.ids)
        linked = list(zip(person.ids, erasures, strict=True))
        people.append((person, Shopper(user_id, history_of(known, types, catalogue), described, linked)))
    return people
