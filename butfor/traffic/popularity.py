"""The most rewarded items: what is served where no model ranks."""

from collections import Counter

from butfor.catalogue.aliases import owners_of
from butfor.database.database import Database
from butfor.log.counts import count_duplicates_by_item, count_events_by_item, count_imported_rewards_by_item
from butfor.log.lookups import read_imports_revision
from butfor.log.reader import LogReader
from butfor.reports.stored import POPULAR
from butfor.settings import Settings
from butfor.times import FOREVER, HOUR, MINUTE, NEVER, SECOND, now

LENGTH = 20_000
SETTLING = 10 * MINUTE  # by then, nearly every event has arrived
# A full recount takes in erasures, pruning, duplicates and very late events. A small log can afford one at every
# refresh.
REST_PER_REWARD = SECOND // 200
LONGEST_REST = HOUR


class Popularity:
    """Keeps the stored list of popular items fresh. It remembers the counts of settled events, so that a
    refresh reads only the newest."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._types = database, settings.reward_events
        self._settled: Counter[str] = Counter()
        self._settled_before = self._recount_at = NEVER
        self._imports: int | None = None

    def refresh(self) -> None:
        """Count, and store the list for the workers."""
        with self._database.read() as connection:
            log = LogReader(connection, now())
            self._settle(log)
            counts = self._settled + count_events_by_item(log, self._types, self._settled_before, FOREVER, LENGTH)
            for alias, item_id in owners_of(connection, counts).items():
                counts[item_id] += counts.pop(alias)
        ranked = sorted(counts, key=lambda item_id: (-counts[item_id], item_id))
        with self._database.write() as connection:
            POPULAR.write(connection, ranked[:LENGTH])

    def _settle(self, log: LogReader) -> None:
        before, imports = log.until - SETTLING, read_imports_revision(log.connection)
        if log.until < self._recount_at and imports == self._imports:
            self._settled += count_events_by_item(log, self._types, self._settled_before, before, LENGTH)
        else:
            events = count_events_by_item(log, self._types, NEVER, before, LENGTH)
            events -= count_duplicates_by_item(log, self._types, before)
            self._settled = events + count_imported_rewards_by_item(log, LENGTH)
            self._recount_at = log.until + min(self._settled.total() * REST_PER_REWARD, LONGEST_REST)
        self._settled_before, self._imports = before, imports
