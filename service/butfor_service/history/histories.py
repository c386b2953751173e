"""What is known of people when they ask for a list: from Redis, and what Redis lacks from the database."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, starmap
from typing import Any, NamedTuple

from sqlalchemy import Connection

from butfor.catalogue.catalogue import Catalogue
from butfor.database.rows import Row, to_json
from butfor.errors import UnavailableError
from butfor.ids import UNKNOWN
from butfor.log.event import HistoryEvent
from butfor.log.history import CLOCK_SLACK, HistoryTypes, event_of, history_of, rates_needed_by
from butfor.log.lookups import StoredPerson, parse_events, read_people
from butfor.log.orders.entries import NO_RATES
from butfor.log.person import Person
from butfor.log.returns import may_have_returned, without_returned_items
from butfor.log.seen import (
    DEEP,
    UNREAD_TRAIL,
    SeenItems,
    SeenTrail,
    ids_to_deepen,
    read_shallow_trails,
    read_trails,
    seen_in,
)
from butfor.model.model import Model
from butfor.people.attributes import UserAttributes, attributes_of_person, read_user_attributes
from butfor.people.tombstones import Tombstones
from butfor.policy.query import Shopper
from butfor.serving.controls import Controls
from butfor.times import NEVER, now
from butfor_service.history.cache import STALE_REVISION, CachedPerson, HistoryCache
from butfor_service.history.rates import RateCache
from butfor_service.monitoring import metrics
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.lanes import ASIDE_READ, QUICK_READ

Erasures = Sequence[tuple[str, int]]  # each of one person's ids, with when it was last erased or NEVER
_TrailReader = Callable[[Collection[Sequence[str]], Collection[str]], Awaitable[dict[str, SeenTrail]]]


class PersonEvents(NamedTuple):
    """A person, with the latest events of each of their ids. An event may come twice."""

    person: Person
    events: Sequence[Sequence[HistoryEvent]]  # in the order of `person.ids`
    found: bool = True  # whether the person was looked up in the database, or in a copy from it

    @classmethod
    def stranger(cls, id_: str) -> "PersonEvents":
        """Return a person who has only this id and no events, for when nothing can be looked up."""
        return cls(Person([id_]), [()], found=False)

    def alone(self, id_: str) -> "PersonEvents":
        """Return a person who has only this one of the ids, with only the events that were sent under it."""
        own_events = self.events[self.person.ids.index(id_)] if id_ in self.person.ids else ()
        return PersonEvents(Person([id_]), [own_events], self.found)


class HistoryStore:
    """The request path's source of people and their latest events, which also keeps the cache in Redis up to date.

    Looking someone up never fails: when neither Redis nor the database answers, an id is taken to have no linked ids
    and no events.
    """

    def __init__(self, database: GuardedDatabase, cache: HistoryCache | None, types: HistoryTypes) -> None:
        self._database = database
        self._cache = cache
        self._types = types
        self._rates = RateCache(database)

    async def find_people(self, ids: Sequence[str], controls: Controls) -> list[PersonEvents]:
        """Resolve each id to its person, and fetch that person's latest events. The result is in the order of `ids`."""
        distinct_ids = list(dict.fromkeys(ids))  # a bot asks many times in one batch
        people = await self._find_distinct(distinct_ids, controls.imports_revision)
        return [people[id_] for id_ in ids]

    async def build_shoppers(
        self,
        ids: Sequence[str],
        people: Sequence[PersonEvents],
        models: Collection[Model],
        *,
        controls: Controls,
        catalogue: Catalogue,
    ) -> list[Shopper]:
        """Return the `Shopper` that a policy ranks for, for each of `ids` and the matching entry of `people`.

        A shopper has a history, less any events from before an erasure of their id. Their attributes are read from the
        database only if one of the `models` uses user attributes and does not know this person.
        """
        erased_at = controls.tombstones.erased_at
        # A bot asks many times in one batch. Within a batch, the same linked ids always come with the same events.
        keys = [(id_, *known.person.ids) for id_, known in zip(ids, people, strict=True)]
        distinct_people = dict(zip(keys, people, strict=True))
        erasures = {key: [(id_, erased_at(id_)) for id_ in known.person.ids] for key, known in distinct_people.items()}
        attributes = await self._read_newcomers_attributes(list(erasures.values()), models)

        shoppers = {}
        for key, known in distinct_people.items():
            asking_id = key[0]
            events = list(chain.from_iterable(map(_since_erasure, known.events, erasures[key])))
            needed_rates = rates_needed_by(events)
            rates = await self._rates.find(needed_rates, controls.state.revision) if needed_rates else NO_RATES
            history = history_of(events, self._types, catalogue, rates)
            own_attributes = attributes_of_person(attributes, known.person.ids) if attributes else attributes
            shoppers[key] = Shopper(asking_id, history, own_attributes, erasures[key])
        return [shoppers[key] for key in keys]

    async def find_seen_items(self, shoppers: Sequence[Shopper], types: Sequence[Collection[str]]) -> list[SeenItems]:
        """Return, for each shopper, the items on which they have had an event of certain types.

        `types` has the event types for each shopper, and a shopper with none gets no items. If the database does not
        answer in time, only the shopper's recent history is looked through, and the result's `is_whole` is false.
        """
        return await self._find_seen(shoppers, types, self._read_trails)

    async def find_kept_items(
        self, shoppers: Sequence[Shopper], types: Sequence[Collection[str]], catalogue: Catalogue
    ) -> list[SeenItems]:
        """Return what `find_seen_items` does, but with no purchase that was fully refunded."""
        return await self._find_seen(shoppers, types, partial(self._read_kept_trails, catalogue=catalogue))

    async def _find_seen(
        self, shoppers: Sequence[Shopper], types: Sequence[Collection[str]], read: _TrailReader
    ) -> list[SeenItems]:
        if not any(types):
            return [SeenItems()] * len(shoppers)
        # What each shopper asks: their ids and their types. A bot asks the same many times in one batch.
        questions = [
            (tuple(id_ for id_, _ in shopper.ids), tuple(own_types))
            for shopper, own_types in zip(shoppers, types, strict=True)
        ]
        people = {person_ids for person_ids, own_types in questions if own_types}
        trails = await read(people, set(chain.from_iterable(types)))

        answers: dict[object, SeenItems] = {}
        for shopper, question in zip(shoppers, questions, strict=True):
            if question not in answers:
                person_ids, own_types = question
                # The history counts too, since some of its events may still be in the spool.
                latest = ((event.type, event.item_id) for event in reversed(shopper.history))
                answers[question] = seen_in(trails, person_ids, own_types, latest) if own_types else SeenItems()
        return [answers[question] for question in questions]

    async def cache_feedback(self, rows: Sequence[Row]) -> None:
        """Add event rows that have just been logged to the cache in Redis, if there is one and it answers."""
        if not self._cache:
            return
        events = []
        for row in rows:
            if event := event_of(row):
                events.append((row["user_id"], event))
        if events:
            with suppress(UnavailableError):
                await self._cache.add_feedback(events)

    async def cache_links(self, pairs: Collection[tuple[str, str]], controls: Controls) -> None:
        """Bring the cache up to date on people whose links, each an anonymous id and a user id, have just been stored.

        If the database does not answer, what Redis has cached from it for those ids is deleted instead.
        """
        if not self._cache:
            return
        with suppress(UnavailableError):
            stored = await self._read_stored([user_id for _, user_id in pairs])
            if stored:
                await self._cache.store_copies(stored.values(), controls.imports_revision, linked=True)
                # A link that was dormant from the start is in none of those copies.
                if others := [guest for guest, user_id in pairs if guest not in stored[user_id].person.ids]:
                    await self._cache.delete(others)
            else:
                await self._cache.delete(list(chain.from_iterable(pairs)))

    async def cache_spooled_links(self, people: Iterable[PersonEvents]) -> None:
        """Cache people whose links still wait on the local disk for the database, so that other replicas know of them.

        These entries count as stale, and so serve only until the database answers.
        """
        if self._cache:
            with suppress(UnavailableError):
                await self._cache.store_copies(map(_to_stored, people), STALE_REVISION, linked=True)

    async def forget(self, ids: Collection[str], *, erased: bool = False) -> None:
        """Delete from Redis the people and histories that were cached from the database for these ids.

        If their person has been `erased`, the latest events that `cache_feedback` added are deleted too. Unlike the
        other methods, this raises UnavailableError if Redis is not answering.
        """
        if self._cache:
            await self._cache.delete(ids, feedback_too=erased)

    async def forget_all_erased(self, tombstones: Tombstones) -> None:
        """Delete from Redis all that it has of any id that has been erased, which takes a walk through its keys.

        Raises UnavailableError if Redis is not answering.
        """
        if self._cache:
            async for ids in self._cache.cached_ids():
                if erased_ids := tombstones.among(ids):
                    await self._cache.delete(erased_ids, feedback_too=True)

    async def is_cache_up(self) -> bool:
        """Return whether there is a Redis, and it takes reads and writes just now."""
        if not self._cache:
            return False
        try:
            await self._cache.read([])
        except UnavailableError:
            return False
        return True

    async def _find_distinct(self, ids: Sequence[str], imports_revision: int) -> dict[str, PersonEvents]:
        """Look ids up in Redis, and in the database if their copies are missing or from before the latest import."""
        if not self._cache:
            return await self._find_in_database(ids)
        try:
            cached = dict(zip(ids, await self._cache.read(ids), strict=True))
        except UnavailableError:
            return await self._find_in_database(ids)

        stale_ids = [id_ for id_, person in cached.items() if person.imports_revision < imports_revision]
        stored = await self._read_stored(stale_ids) if stale_ids else {}
        if stored:
            feedback: dict[str, Sequence[Any]] = {}
            for id_ in stale_ids:
                feedback |= _feedback_by_id(id_, cached[id_])
            with suppress(UnavailableError):
                await self._cache.store_copies(stored.values(), imports_revision, feedback=feedback)
        return {id_: _from_cache(id_, person, stored.get(id_)) for id_, person in cached.items()}

    async def _find_in_database(self, ids: Sequence[str]) -> dict[str, PersonEvents]:
        stored = await self._read_stored(ids)
        return {id_: _from_stored(stored[id_]) if stored else PersonEvents.stranger(id_) for id_ in ids}

    async def _read_stored(self, ids: Sequence[str]) -> dict[str, StoredPerson]:
        """Return what the database has of each id's person, by id, or an empty dict if it does not answer."""
        until = now() + CLOCK_SLACK  # another replica's clock may be a little ahead
        distinct_ids = list(dict.fromkeys(ids))
        asking = [(id_, until) for id_ in distinct_ids]
        try:
            people = await self._database.run(QUICK_READ, partial(read_people, asking=asking, types=self._types))
        except UnavailableError:
            return {}
        return dict(zip(distinct_ids, people, strict=True))

    async def _read_trails(self, people: Collection[Sequence[str]], types: Collection[str]) -> dict[str, SeenTrail]:
        """Return the events of these types under each id of these people, as far as they can be read in time.

        A shallow look at everyone comes first, and then a deep look at the ids that have more events. If the deep look
        is slow, only those ids go without.
        """
        trails: dict[str, SeenTrail] = {}
        busy_ids: list[str] = []

        def look_deeper(connection: Connection) -> None:
            with suppress(IndexError):  # all are done, or the event loop has emptied the list
                while True:
                    trails.update(read_trails(connection, [busy_ids.pop()], types, DEEP))

        try:
            trails.update(
                await self._database.run(QUICK_READ, partial(read_shallow_trails, people=people, types=types))
            )
            busy_ids += ids_to_deepen(people, trails)
            if busy_ids:
                await self._database.run(ASIDE_READ, look_deeper)
        except UnavailableError:
            # After a shallow look, those that go without are the ids still to do and the one that was being read.
            missed = len(busy_ids) + 1 if trails else len(people)
            metrics.FALLBACKS.labels("exclude_seen").inc(missed)
            busy_ids.clear()  # which stops the thread
        return trails

    async def _read_kept_trails(
        self, people: Collection[Sequence[str]], types: Collection[str], catalogue: Catalogue
    ) -> dict[str, SeenTrail]:
        """Return what `_read_trails` does, less the purchases that were fully refunded."""
        trails = await self._read_trails(people, types)
        for ids in people:
            if may_have_returned(trails, ids):
                look = partial(
                    without_returned_items, trails=trails, ids=ids, goal_types=self._types.goals, catalogue=catalogue
                )
                try:
                    trails |= await self._database.run(ASIDE_READ, look)
                except UnavailableError:  # then only their recent history counts
                    metrics.FALLBACKS.labels("exclude_seen").inc()
                    trails |= dict.fromkeys(ids, UNREAD_TRAIL)
        return trails

    async def _read_newcomers_attributes(self, people: Sequence[Erasures], models: Collection[Model]) -> UserAttributes:
        """Return, by id, the attributes of the people who are unknown to some model that uses user attributes."""
        newcomer_ids: set[str] = set()
        for model in models:
            if model.uses_user_attributes:
                for erasures, row in zip(people, model.person_rows(people), strict=True):
                    if row == UNKNOWN:
                        newcomer_ids.update(id_ for id_, _ in erasures)
        if newcomer_ids:
            with suppress(UnavailableError):
                return await self._database.run(QUICK_READ, partial(read_user_attributes, user_ids=newcomer_ids))
        return {}


def _from_stored(stored: StoredPerson) -> PersonEvents:
    return PersonEvents(stored.person, [list(parse_events(events_json)) for events_json in stored.events])


def _to_stored(known: PersonEvents) -> StoredPerson:
    return StoredPerson(known.person, [to_json(list(map(tuple, events))) for events in known.events])


def _from_cache(id_: str, cached: CachedPerson, stored: StoredPerson | None) -> PersonEvents:
    """Join an id's feedback in Redis with the database's events: those just read, or else those in the cached copy."""
    if stored is None:
        events = [
            list(starmap(HistoryEvent, chain(feedback, copy)))
            for feedback, copy in zip(cached.feedback, cached.copies, strict=True)
        ]
        return PersonEvents(cached.person or Person([id_]), events, found=cached.person is not None)

    feedback_by_id = _feedback_by_id(id_, cached)
    events = []
    for linked_id, events_json in zip(stored.person.ids, stored.events, strict=True):
        feedback_events = starmap(HistoryEvent, feedback_by_id.get(linked_id, ()))
        events.append([*feedback_events, *parse_events(events_json)])
    return PersonEvents(stored.person, events)


def _feedback_by_id(id_: str, cached: CachedPerson) -> dict[str, Sequence[Any]]:
    """Return the feedback that Redis has under each id of the person who has this one."""
    return dict(zip(cached.person.ids if cached.person else [id_], cached.feedback, strict=True))


def _since_erasure(events: Iterable[HistoryEvent], erasure: tuple[str, int]) -> Iterable[HistoryEvent]:
    """Return those of an id's events that came after the id was last erased.

    Redis may still hold what an erasure covers, and a sender's fast clock must not date an event past the erasure.
    """
    _, erased_at = erasure
    if erased_at == NEVER:
        return events
    return (event for event in events if min(event.timestamp, event.received_at) > erased_at)
