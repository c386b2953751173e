"""The most rewarded items: what is served where no model ranks."""

from collections import Counter

from sqlalchemy import func, select

from butfor.settings import Settings
from butfor.storage.batches import visible
from butfor.storage.database import Database
from butfor.storage.log import counted_events
from butfor.storage.reports import POPULAR, store_report
from butfor.storage.schema import events, imported_impressions

LENGTH = 20_000


def refresh_popularity(database: Database, settings: Settings) -> None:
    counts: Counter[str] = Counter()
    rewards = {
        events: counted_events(settings.reward_events) & events.c.item_id.is_not(None),
        imported_impressions: visible(imported_impressions) & (imported_impressions.c.reward == 1),
    }
    with database.read() as connection:
        for table, rewarded in rewards.items():
            query = select(table.c.item_id, func.count()).where(rewarded).group_by(table.c.item_id)
            best = query.order_by(func.count().desc()).limit(LENGTH)
            counts.update(dict(connection.execute(best).all()))
    ranked = sorted(counts, key=lambda item_id: (-counts[item_id], item_id))
    with database.write() as connection:
        store_report(connection, POPULAR, ranked[:LENGTH])
