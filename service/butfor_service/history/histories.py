"""What is known of people when they ask: from Redis, and what that lacks from the database."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import NamedTuple

from sqlalchemy import Connection

from butfor.catalogue.catalogue import Catalogue
from butfor.database.rows import Row, to_json
from butfor.errors import UnavailableError
from butfor.ids import UNKNOWN
from butfor.log.event import HistoryEvent
from butfor.log.history import CLOCK_SLACK, HistoryTypes, event_of, history_of
from butfor.log.lookups import StoredPerson, parse_events, read_people
from butfor.log.person import Person
from butfor.log.seen import DEEP, SeenItems, SeenTrail, glance, read_trails, seen_in, to_deepen
from butfor.model.model import Model
from butfor.people.attributes import UserAttributes, attributes_of_person, read_user_attributes
from butfor.policy.query import Shopper
from butfor.serving.controls import Controls
from butfor.times import NEVER, now
from butfor_service.history.cache import CachedPerson, HistoryCache
from butfor_service.monitoring import metrics
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ASIDE_READ


class PersonEvents(NamedTuple):
    """A person, and for each of their ids its latest events. One may come twice."""

    person: Person
    events: Sequence[Sequence[HistoryEvent]]
    found: bool = True  # in the database, or in a copy from it

    @classmethod
    def stranger(cls, id_: str) -> "PersonEvents":
        """Of whom nothing is known."""
        return cls(Person([id_]), [()], found=False)

    def alone(self, id_: str) -> "PersonEvents":
        """What was sent under this one of their ids."""
        own = [events for each, events in zip(self.person.ids, self.events, strict=True) if each == id_]
        return PersonEvents(Person([id_]), own or [()], self.found)


class HistoryStore:
    """Fetches people with their latest events, and notes new ones. It never fails: with no source, an id is a
    stranger's."""

    def __init__(self, database: GuardedDatabase, cache: HistoryCache | None, types: HistoryTypes) -> None:
        self._database, self._cache, self._types = database, cache, types

    async def note(self, rows: Sequence[Row]) -> None:
        """Put feedback that has just been logged in the cache too."""
        if self._cache and (events := [(row["user_id"], event) for row in rows if (event := event_of(row))]):
            with suppress(UnavailableError):
                await self._cache.add(events)

    async def note_links(self, pairs: Collection[tuple[str, str]], controls: Controls) -> None:
        """Bring the cache up to date on the people of these pairs of an anonymous id and a user's."""
        if self._cache:
            with suppress(UnavailableError):
                if stored := await self._stored([user_id for _, user_id in pairs]):
                    await self._cache.keep(stored.values(), controls.imports_revision, linked=True)
                else:
                    await self._cache.drop([*chain.from_iterable(pairs)])

    async def note_unstored(self, people: Iterable[PersonEvents]) -> None:
        """Tell the other replicas of links that are waiting in the spool. The copies count as stale, and so serve only
        until the database answers."""
        if self._cache:
            copies = (
                StoredPerson(person, [to_json(list(map(tuple, each))) for each in events])
                for person, events, _ in people
            )
            with suppress(UnavailableError):
                await self._cache.keep(copies, -1, linked=True)

    async def forget(self, ids: Collection[str], *, erased: bool = False) -> None:
        """Take these ids' people out of the cache. This alone does fail, if Redis is not answering."""
        if self._cache:
            await self._cache.drop(ids, feedback_too=erased)

    async def cache_answers(self) -> bool:
        """Whether there is a Redis that takes reads and writes just now."""
        with suppress(UnavailableError):
            return self._cache is not None and await self._cache.read([]) == []
        return False

    async def find(self, ids: Sequence[str], controls: Controls) -> list[PersonEvents]:
        """Whose each id is."""
        distinct = list(dict.fromkeys(ids))  # a bot asks many times in one batch
        found = dict(zip(distinct, await self._find(distinct, controls), strict=True))
        return [found[id_] for id_ in ids]

    async def _find(self, ids: Sequence[str], controls: Controls) -> list[PersonEvents]:
        cached = None
        if self._cache:
            with suppress(UnavailableError):
                cached = await self._cache.read(ids)
        if self._cache is None or cached is None:
            stored = await self._stored(ids)
            return [_from_database(stored[id_]) if stored else PersonEvents.stranger(id_) for id_ in ids]

        revision = controls.imports_revision
        stale = [id_ for id_, each in zip(ids, cached, strict=True) if each.imports_revision < revision]
        if stored := await self._stored(stale) if stale else {}:
            with suppress(UnavailableError):
                await self._cache.keep(stored.values(), revision)
        return [_from_both(id_, each, stored.get(id_)) for id_, each in zip(ids, cached, strict=True)]

    async def users(
        self,
        ids: Sequence[str],
        known: Sequence[PersonEvents],
        models: Collection[Model],
        controls: Controls,
        catalogue: Catalogue,
    ) -> list[Shopper]:
        """As a policy takes them: with their histories, and the attributes that these models can use."""
        erased_at = controls.tombstones.erased_at
        linked = [[(id_, erased_at(id_)) for id_ in each.person.ids] for each in known]
        attributes = await self._attributes(linked, models)
        users: dict[int, Shopper] = {}  # by what is known, which is the very same for an id that comes twice
        for id_, each, erasures in zip(ids, known, linked, strict=True):
            if id(each) not in users:
                surviving = chain.from_iterable(map(_after, each.events, erasures))
                described = attributes_of_person(attributes, each.person.ids) if attributes else attributes
                users[id(each)] = Shopper(id_, history_of(surviving, self._types, catalogue), described, erasures)
        return [users[id(each)] for each in known]

    async def seen(self, users: Sequence[Shopper], types: Sequence[Collection[str]]) -> list[SeenItems]:
        """For each user, the items on which they have had an event of their `types`, which may be none."""
        asking = {tuple(id_ for id_, _ in user.ids) for user, wanted in zip(users, types, strict=True) if wanted}
        trails = await self._trails(asking, set(chain.from_iterable(types))) if asking else {}
        found: dict[object, SeenItems] = {}  # a bot asks many times in one batch

        def of(user: Shopper, wanted: Collection[str]) -> SeenItems:
            if (key := (*user.ids, None, *wanted)) not in found:
                cached = ((event.type, event.item_id) for event in reversed(user.history))  # some may be in the spool
                found[key] = seen_in(trails, (id_ for id_, _ in user.ids), wanted, cached)
            return found[key]

        return [of(user, wanted) if wanted else SeenItems() for user, wanted in zip(users, types, strict=True)]

    async def _trails(self, people: Collection[Sequence[str]], types: Collection[str]) -> dict[str, SeenTrail]:
        """A shallow look at all, then a deep one at those who have more. If that is slow, only they go without."""
        trails: dict[str, SeenTrail] = {}
        busy: list[str] = []

        def deepen(connection: Connection) -> None:
            with suppress(IndexError):
                while True:
                    trails.update(read_trails(connection, [busy.pop()], types, DEEP))

        try:
            trails.update(await self._database.read(partial(glance, people=people, types=types)))
            busy += to_deepen(people, trails)
            if busy:
                await self._database.run(ASIDE_READ, deepen)
        except UnavailableError:
            metrics.FALLBACKS.labels("exclude_seen").inc(len(busy) + 1 if trails else len(people))
            busy.clear()  # which stops the thread
        return trails

    async def _stored(self, ids: Sequence[str]) -> dict[str, StoredPerson]:
        """Each id's person, or nobody's. Another replica's clock may be a little ahead."""
        until, ids = now() + CLOCK_SLACK, list(dict.fromkeys(ids))
        asking = [(id_, until) for id_ in ids]
        with suppress(UnavailableError):
            found = await self._database.read(partial(read_people, asking=asking, types=self._types))
            return dict(zip(ids, found, strict=True))
        return {}

    async def _attributes(
        self, people: Sequence[Sequence[tuple[str, int]]], models: Collection[Model]
    ) -> UserAttributes:
        """Of the people whom a model does not know, and could place by them."""
        newcomers = {
            id_
            for model in models
            if model.uses_user_attributes
            for ids, row in zip(people, model.person_rows(people), strict=True)
            if row == UNKNOWN
            for id_, _ in ids
        }
        if newcomers:
            with suppress(UnavailableError):
                return await self._database.read(partial(read_user_attributes, user_ids=newcomers))
        return {}


def _from_database(stored: StoredPerson) -> PersonEvents:
    return PersonEvents(stored.person, [list(parse_events(each)) for each in stored.events])


def _from_both(id_: str, cached: CachedPerson, stored: StoredPerson | None) -> PersonEvents:
    """Redis's feedback comes first and newest first, so that of two events with one id, the one that is stored wins."""
    person = cached.person or Person([id_])
    if stored is None:
        parts = zip(cached.feedback, cached.copies, strict=True)
        return PersonEvents(
            person,
            [list(map(HistoryEvent._make, chain(reversed(feedback), copy))) for feedback, copy in parts],
            bool(cached.person),
        )
    feedback = dict(zip(person.ids, cached.feedback, strict=True))
    events = [
        [*map(HistoryEvent._make, reversed(feedback.get(each, ()))), *parse_events(copy)]
        for each, copy in zip(stored.person.ids, stored.events, strict=True)
    ]
    return PersonEvents(stored.person, events)


def _after(events: Iterable[HistoryEvent], erasure: tuple[str, int]) -> Iterable[HistoryEvent]:
    """Redis may still hold what an erasure covers, and a fast clock must not date it past the erasure."""
    _, erased_at = erasure
    return (
        events if erased_at == NEVER else (each for each in events if min(each.timestamp, each.received_at) > erased_at)
    )
