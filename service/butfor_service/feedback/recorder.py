"""From feedback to durable events."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Iterator, Sequence
from datetime import datetime
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from butfor.database.rows import Row
from butfor.log.links import link_row
from butfor.log.writer import LogEntries, new_id
from butfor.settings import Settings
from butfor.times import from_datetime, now
from butfor_service.feedback.schemas import Event
from butfor_service.history.histories import HistoryStore
from butfor_service.journal.journal import Journal
from butfor_service.monitoring import metrics
from butfor_service.people.linker import Linker
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.watcher import Watcher

COMMIT_ROWS = 1000  # which any database writes well within a request's patience
BETWEEN_COMMITS = 0.005  # seconds
FEW_EVENTS = 100  # a call of more is a bulk load, which no visitor waits for


class Submission(NamedTuple):
    """What one call brings."""

    events: Sequence[Event]
    by_webhook: bool = False
    links: Sequence[tuple[str, str, datetime | None]] = ()  # an anonymous id, a user's and a time, beside the events'

    @property
    def size(self) -> int:
        """About how many rows it makes."""
        return len(self.events) + len(self.links)


class FeedbackRecorder:
    """Logs one worker's feedback. Calls that come together are one commit, and a large one is several."""

    def __init__(
        self, settings: Settings, watcher: Watcher, histories: HistoryStore, linker: Linker, journal: Journal
    ) -> None:
        self._watcher, self._histories, self._linker, self._journal = watcher, histories, linker, journal
        self._few, self._bulk = (Batcher(self.record, lambda call: call.size / COMMIT_ROWS) for _ in range(2))
        self._labelled = {each.lower(): each for each in (*settings.reward_events, *settings.goal_events, "rendered")}

    def submit(self, call: Submission) -> Awaitable[int]:
        """How many events it had, once they are durable."""
        return (self._few if call.size <= FEW_EVENTS else self._bulk).submit(call)

    async def record(self, calls: Sequence[Submission]) -> list[int]:
        """Log the calls' links and events, then cache and count them. Returns how many each call had."""
        at, controls = now(), self._watcher.controls
        rows = controls.tombstones.surviving([row for call in calls for row in _rows(call, at)])
        with_both = (row for row in rows if row["anonymous_id"] not in (None, row["user_id"]))
        links = [link_row(row["anonymous_id"], row["user_id"], row["timestamp"], at) for row in with_both]
        for guest, user_id, moment in (link for call in calls for link in call.links):
            links.append(link_row(guest, user_id, from_datetime(moment) if moment else at, at))
        async for some in _commits(
            sorted(links, key=itemgetter("timestamp")), COMMIT_ROWS // 4
        ):  # a link takes more work
            await self._linker.link(some, controls, at)
        async for some in _commits(rows, COMMIT_ROWS):
            await self._journal.write(LogEntries(events=some), at)
            await self._histories.note(some)
        types = Counter(self._labelled.get(row["type"].lower(), "other") for row in rows)
        for type_, accepted in types.items():
            metrics.EVENTS.labels(type_).inc(accepted)
        return [len(call.events) for call in calls]


async def _commits(rows: list[Row], most: int) -> AsyncIterator[list[Row]]:
    """SQLite is written on the event loop, so other requests get a turn after each."""
    for start in range(0, len(rows), most):
        if start:
            await asyncio.sleep(BETWEEN_COMMITS)
        yield rows[start : start + most]


def _rows(call: Submission, at: int) -> Iterator[Row]:
    """A user's events that have no time arrive a microsecond apart, so that they keep the order of the call."""
    arrivals: dict[str, Iterator[int]] = defaultdict(lambda: count(at))
    for event in call.events:
        yield {name: value for name, value in vars(event).items() if name != "user_token"} | {
            "user_id": event.sent_id,
            "anonymous_id": None if event.anonymous_id == event.user_id else event.anonymous_id,
            "event_id": event.event_id or new_id(at),
            "timestamp": from_datetime(event.timestamp) if event.timestamp else next(arrivals[event.sent_id]),
            "received_at": at,
            "by_webhook": call.by_webhook or None,
        }
