"""What is known of users when they ask: from Redis, or failing that from the database."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain

from butfor.database.rows import Row
from butfor.errors import UnavailableError
from butfor.ids import UNKNOWN
from butfor.log.bound import whole_log
from butfor.log.event import Event
from butfor.log.lookups import read_histories, read_seen
from butfor.model.model import Model
from butfor.people.attributes import UserAttributes, read_user_attributes
from butfor.people.tombstones import Tombstones
from butfor.policy.query import User
from butfor.policy.scoring import FOLLOWED_FOR, history_start
from butfor.times import NEVER
from butfor_service.history.cache import KEPT_PER_USER, HistoryCache
from butfor_service.monitoring import metrics
from butfor_service.runtime.database import GuardedDatabase


class Histories:
    """Fetches users' latest events, and notes new ones. It never fails: with no source, a history is empty."""

    def __init__(self, database: GuardedDatabase, cache: HistoryCache | None, types: Sequence[str]) -> None:
        """Only events of these `types` count, so that no flood of others pushes them out."""
        self._database, self._cache, self._types = database, cache, types

    async def note(self, events: Sequence[Row]) -> None:
        """Put feedback that has just been logged in the cache too."""
        kept = [
            each for each in events if each["type"] in self._types and each["item_id"] and (each["value"] or 0) >= 0
        ]
        if self._cache and kept:
            with suppress(UnavailableError):
                await self._cache.add(kept)

    async def forget(self, user_id: str) -> None:
        """Take an erased user out of the cache. This alone does fail, if Redis is not answering."""
        if self._cache:
            await self._cache.forget(user_id)

    async def users(
        self, user_ids: Sequence[str], models: Collection[Model], tombstones: Tombstones, at: int
    ) -> list[User]:
        """With the history and the attributes that these models can use."""
        since = min((history_start(model, at) for model in models), default=at - FOLLOWED_FOR)
        histories = await self._histories(user_ids, since)
        erasures = [tombstones.erased_at(user_id) for user_id in user_ids]
        attributes = await self._attributes(user_ids, erasures, models)
        return [
            User(user_id, _after(history, erased_at), attributes.get(user_id, {}), erased_at)
            for user_id, history, erased_at in zip(user_ids, histories, erasures, strict=True)
        ]

    async def seen(self, users: Sequence[User], types: Sequence[Sequence[str]]) -> list[list[str]]:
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

        def items(user: User, wanted: Sequence[str]) -> list[str]:
            cached = ((event.type, event.item_id) for event in user.history)  # some may still be in the spool
            return sorted({item_id for type_, item_id in chain(stored.get(user.id, ()), cached) if type_ in wanted})

        return [items(user, wanted) if wanted else [] for user, wanted in zip(users, types, strict=True)]

    async def _histories(self, user_ids: Sequence[str], since: int) -> list[list[Event]]:
        if self._cache:
            with suppress(UnavailableError):
                return await self._cache.read(user_ids)
        with suppress(UnavailableError):
            return await self._database.read(
                lambda connection: read_histories(whole_log(connection), user_ids, self._types, since, KEPT_PER_USER)
            )
        return [[] for _ in user_ids]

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


def _after(history: list[Event], erased_at: int) -> list[Event]:
    return history if erased_at == NEVER else [event for event in history if event.timestamp > erased_at]
