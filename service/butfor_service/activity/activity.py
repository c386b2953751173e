"""What is known of users when they ask: from Redis, or failing that from the database."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from butfor.ids import UNKNOWN
from butfor.model.model import Model
from butfor.model.placement import Visitor, user_rows
from butfor.storage.erasure import Tombstones
from butfor.storage.rows import Row
from butfor.times import now
from butfor_service import metrics
from butfor_service.activity.in_database import read_attributes, read_recent, read_seen
from butfor_service.activity.in_redis import InRedis
from butfor_service.activity.recent import KEPT_FOR, Recent
from butfor_service.link import Link
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.web.problems import UnavailableError

Requests = Sequence[RecommendationRequest]


@dataclass(slots=True)
class History:
    visitor: Visitor = field(default_factory=Visitor)
    seen: Sequence[str] = ()  # the items that the request's `exclude_seen` leaves out


class Activity:
    def __init__(self, link: Link, redis: InRedis | None, types: Sequence[str]) -> None:
        """Only events of these `types` count as recent, so that no flood of others pushes them out."""
        self.link, self.redis, self._types = link, redis, types

    async def note(self, events: Sequence[Row]) -> None:
        kept = [e for e in events if e["type"] in self._types and e["item_id"] and (e["value"] or 0) >= 0]
        if self.redis and kept:
            with suppress(UnavailableError):
                await self.redis.add(kept)

    async def histories(self, requests: Requests, model: Model | None, tombstones: Tombstones) -> list[History]:
        histories = [History() for _ in requests]
        user_ids = [request.user_id for request in requests]
        excluding = any(request.exclude_seen for request in requests)
        if not (model or excluding):
            return histories
        since = max(now() - KEPT_FOR, model.manifest.watermark if model else 0)
        recent = await self._recent(user_ids, since)
        if tombstones.times:
            erased = map(tombstones.erased_at, user_ids)
            recent = [[e for e in each if e.timestamp > at] for each, at in zip(recent, erased, strict=True)]
        if excluding:
            await self._add_seen(histories, requests, recent)
        if model:
            liking = model.manifest.reward.events
            rows = user_rows(model, user_ids, tombstones).tolist()
            for history, row, events in zip(histories, rows, recent, strict=True):
                history.visitor.row = row
                if events:
                    liked = {e.item_id for e in events if e.timestamp > since and e.type in liking}
                    history.visitor.recent = sorted(liked)
            if len(model.user_vocabulary.tokens) and UNKNOWN in rows:
                await self._add_attributes(histories, user_ids)
        return histories

    async def _recent(self, user_ids: Sequence[str], since: int) -> list[list[Recent]]:
        if self.redis:
            with suppress(UnavailableError):
                return await self.redis.read(user_ids)
        with suppress(UnavailableError):
            return await self.link.read(partial(read_recent, user_ids=user_ids, types=self._types, since=since))
        return [[] for _ in user_ids]

    async def _add_seen(self, histories: list[History], requests: Requests, recent: list[list[Recent]]) -> None:
        asking = {request.user_id for request in requests if request.exclude_seen}
        types = {type_ for request in requests for type_ in request.exclude_seen or ()}
        try:
            stored = await self.link.read(partial(read_seen, user_ids=asking, types=types))
        except UnavailableError:
            metrics.FALLBACKS.labels("exclude_seen").inc(len(asking))
            stored = {}
        for history, request, events in zip(histories, requests, recent, strict=True):
            if wanted := request.exclude_seen:
                # Redis may know of events that are still in the spool.
                pairs = [*stored.get(request.user_id, ()), *((e.type, e.item_id) for e in events)]
                history.seen = sorted({item_id for type_, item_id in pairs if type_ in wanted})

    async def _add_attributes(self, histories: list[History], user_ids: Sequence[str]) -> None:
        new = {id_ for id_, each in zip(user_ids, histories, strict=True) if each.visitor.row == UNKNOWN}
        with suppress(UnavailableError):
            found = await self.link.read(partial(read_attributes, user_ids=new))
            for user_id, history in zip(user_ids, histories, strict=True):
                history.visitor.attributes = found.get(user_id, {})
