"""The most rewarded items, which are served where no model ranks."""

from collections import Counter

from butfor.catalogue.aliases import owners_of
from butfor.database.database import Database
from butfor.log.counts import count_duplicates_by_item, count_events_by_item, count_imported_rewards_by_item
from butfor.log.lookups import read_imports_revision
from butfor.log.reader import LogReader
from butfor.reports.stored import POPULAR
from butfor.settings import Settings
from butfor.times import FOREVER, HOUR, MINUTE, NEVER, SECOND, now

MOST_ITEMS = 20_000
SETTLING_TIME = 10 * MINUTE  # by then, nearly every event has arrived
# A full recount takes in erasures, pruning, duplicates and very late events. The interval between recounts grows with
# the number of rewards, so a small log gets one at every refresh.
RECOUNT_INTERVAL_PER_REWARD = SECOND // 200
LONGEST_RECOUNT_INTERVAL = HOUR


class PopularityCounter:
    """The counter of each item's rewards, which keeps the stored list of popular items fresh.

    It remembers the counts of settled events, which are those older than SETTLING_TIME, so that most refreshes read
    only the newest events.
    """

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._reward_types = settings.reward_events
        self._settled_counts: Counter[str] = Counter()
        self._settled_before = NEVER
        self._next_recount_at = NEVER
        self._imports_revision: int | None = None

    def refresh(self) -> None:
        """Count each item's rewards, and store the ids of the most rewarded items, in order, for the workers."""
        with self._database.read() as connection:
            log = LogReader(connection, now())
            self._update_settled_counts(log)
            counts = self._settled_counts + self._count_rewards(log, self._settled_before, FOREVER)
            for alias, item_id in owners_of(connection, counts).items():
                counts[item_id] += counts.pop(alias)
        ranked = sorted(counts, key=lambda item_id: (-counts[item_id], item_id))
        with self._database.write() as connection:
            POPULAR.write(connection, ranked[:MOST_ITEMS])

    def _update_settled_counts(self, log: LogReader) -> None:
        """Add the events that have settled since the last refresh, or recount all if that is due or imports changed."""
        settled_before = log.until - SETTLING_TIME
        imports_revision = read_imports_revision(log.connection)
        if log.until < self._next_recount_at and imports_revision == self._imports_revision:
            self._settled_counts += self._count_rewards(log, self._settled_before, settled_before)
        else:
            events = self._count_rewards(log, NEVER, settled_before)
            events -= count_duplicates_by_item(log, self._reward_types, settled_before)
            self._settled_counts = events + count_imported_rewards_by_item(log, MOST_ITEMS)
            interval = min(self._settled_counts.total() * RECOUNT_INTERVAL_PER_REWARD, LONGEST_RECOUNT_INTERVAL)
            self._next_recount_at = log.until + interval
        self._settled_before = settled_before
        self._imports_revision = imports_revision

    def _count_rewards(self, log: LogReader, since: int, before: int) -> Counter[str]:
        return count_events_by_item(log, self._reward_types, since, before, MOST_ITEMS)
