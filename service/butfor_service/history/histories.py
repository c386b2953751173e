"""What is known of users when they ask: from Redis, and what that lacks from the database."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from butfor.database.rows import Row
from butfor.errors import UnavailableError
from butfor.ids import UNKNOWN
from butfor.log.bound import whole_log
from butfor.log.event import Event, is_of
from butfor.log.history import CLOCK_SLACK, HistoryTypes, event_of, history_of
from butfor.log.lookups import parse_events, read_latest_events, read_seen
from butfor.model.model import Model
from butfor.people.attributes import UserAttributes, read_user_attributes
from butfor.policy.query import User
from butfor.times import NEVER
from butfor_service.history.cache import HistoryCache
from butfor_service.monitoring import metrics
from butfor_service.runtime.controls import Controls
from butfor_service.runtime.database import GuardedDatabase


class Histories:
    """Fetches users' latest events, and notes new ones. It never fails: with no source, a history is empty."""

    def __init__(self, database: GuardedDatabase, cache: HistoryCache | None, types: HistoryTypes) -> None:
        self._database, self._cache, self._types = database, cache, types

    async def note(self, rows: Sequence[Row]) -> None:
        """Put feedback that has just been logged in the cache too."""
        if self._cache and (events := [(row["user_id"], event) for row in rows if (event := event_of(row))]):
            with suppress(UnavailableError):
                await self._cache.add(events)

    async def forget(self, user_id: str) -> None:
        """Take an erased user out of the cache. This alone does fail, if Redis is not answering."""
        if self._cache:
            await self._cache.forget(user_id)

    async def users(
        self, user_ids: Sequence[str], models: Collection[Model], controls: Controls, at: int
    ) -> list[User]:
        """With their histories, and the attributes that these models can use."""
        found = await self._events(user_ids, controls.imports_revision, at)
        erasures = [controls.tombstones.erased_at(user_id) for user_id in user_ids]
        attributes = await self._attributes(user_ids, erasures, models)
        return [
            User(user_id, history_of(_after(events, erased_at), self._types), attributes.get(user_id, {}), erased_at)
            for user_id, events, erased_at in zip(user_ids, found, erasures, strict=True)
        ]

    async def seen(self, users: Sequence[User], types: Sequence[Collection[str]]) -> list[list[str]]:
        """For each user, the items on which they have ever had an event of their `types`, which may be none."""
        asking = {user.id for user, wanted in zip(users, types, strict=True) if wanted}
        if not asking:
            return [[] for _ in users]
        any_type = set(chain.from_iterable(types))
        try:
            stored = await self._database.read(lambda connection: read_seen(whole_log(connection), asking, any_type))
        except UnavailableError:
            metrics.FALLBACKS.labels("exclude_seen").inc(len(asking))
            stored = {}

        def items(user: User, wanted: Collection[str]) -> list[str]:
            cached = ((event.type, event.item_id) for event in user.history)  # some may still be in the spool
            return sorted(
                {item_id for type_, item_id in chain(stored.get(user.id, ()), cached) if is_of(type_, wanted)}
            )

        return [items(user, wanted) if wanted else [] for user, wanted in zip(users, types, strict=True)]

    async def _events(self, user_ids: Sequence[str], imports_revision: int, at: int) -> Sequence[Iterable[Event]]:
        cached = None
        if self._cache:
            with suppress(UnavailableError):
                cached = await self._cache.read(user_ids)
        if self._cache is None or cached is None:
            stored = await self._stored(user_ids, at)
            return [parse_events(stored.get(user_id, "[]")) for user_id in user_ids]

        stale = [
            user_id for user_id, each in zip(user_ids, cached, strict=True) if each.imports_revision < imports_revision
        ]
        if stored := await self._stored(stale, at) if stale else {}:
            with suppress(UnavailableError):
                await self._cache.keep(stored, imports_revision)
        return [
            chain(each.feedback, parse_events(stored[user_id]) if user_id in stored else each.copy)
            for user_id, each in zip(user_ids, cached, strict=True)
        ]

    async def _stored(self, user_ids: Sequence[str], at: int) -> dict[str, str]:
        """Each user's events as JSON, or nobody's. Another replica's clock may be a little ahead."""
        asking = [(user_id, at + CLOCK_SLACK) for user_id in user_ids]
        with suppress(UnavailableError):
            found = await self._database.read(partial(read_latest_events, asking=asking, types=self._types))
            return dict(zip(user_ids, found, strict=True))
        return {}

    async def _attributes(
        self, user_ids: Sequence[str], erasures: Sequence[int], models: Collection[Model]
    ) -> UserAttributes:
        """Of the users whom a model does not know, and could place by them."""
        newcomers = {
            user_id
            for model in models
            if model.uses_user_attributes
            for user_id, row in zip(user_ids, model.user_rows(user_ids, erasures), strict=True)
            if row == UNKNOWN
        }
        if newcomers:
            with suppress(UnavailableError):
                return await self._database.read(partial(read_user_attributes, user_ids=newcomers))
        return {}


def _after(events: Iterable[Event], erased_at: int) -> Iterable[Event]:
    """Redis may still hold what an erasure covers, and a fast clock must not date it past the erasure."""
    return (
        events if erased_at == NEVER else (each for each in events if min(each.timestamp, each.received_at) > erased_at)
    )
