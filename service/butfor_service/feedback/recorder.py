"""From feedback to durable events."""

from collections import Counter
from collections.abc import Sequence

from butfor.settings import Settings
from butfor.storage.log import Entries
from butfor.storage.rows import Row
from butfor.times import from_datetime, now
from butfor_service import metrics
from butfor_service.activity.activity import Activity
from butfor_service.feedback.schemas import Event, Feedback
from butfor_service.journal.journal import Journal
from butfor_service.live import Live
from butfor_service.recommendations.answer import new_id


class Recorder:
    def __init__(self, settings: Settings, live: Live, activity: Activity, journal: Journal) -> None:
        self.live, self.activity, self.journal = live, activity, journal
        self._labelled = {*settings.reward_events, *settings.goal_events, "rendered"}

    async def record(self, calls: Sequence[Feedback]) -> list[int]:
        """Returns how many events each call had."""
        at = now()
        rows = [_row(event, at) for call in calls for event in call.events]
        rows = self.live.controls.tombstones.surviving(rows)
        await self.journal.write(Entries(events=rows), at)
        await self.activity.note(rows)
        types = Counter(row["type"] if row["type"] in self._labelled else "other" for row in rows)
        for type_, count in types.items():
            metrics.EVENTS.labels(type_).inc(count)
        return [len(call.events) for call in calls]


def _row(event: Event, at: int) -> Row:
    return vars(event) | {
        "event_id": event.event_id or new_id(at),
        "timestamp": from_datetime(event.timestamp) if event.timestamp else at,
        "received_at": at,
    }
