"""Clearing one machine's files of what an erasure has left in them."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from butfor.database.sqlite import empty_wal
from butfor_service.journal.drain import SpoolDrain
from butfor_service.runtime.watcher import Watcher


class ErasureScrubber:
    """The part that removes an erased person's last traces from this machine's SQLite files.

    The spools may hold the person's rows, and SQLite's write-ahead logs may hold old copies of them. Every worker has
    a scrubber, so that each replica sees to its own files.
    """

    def __init__(self, watcher: Watcher, drain: SpoolDrain, sqlite_files: list[Path]) -> None:
        self._watcher = watcher
        self._drain = drain
        self._sqlite_files = sqlite_files
        self._scrubbing = threading.Lock()
        # The revision of the last erasure that each of the two steps has seen to.
        self._drained_revision = 0
        self._emptied_revision = 0

    def scrub(self) -> None:
        """Remove erased people's rows from this machine's files, if anyone has been erased since that was last done.

        The log rows that wait on disk are moved to the database, less those of erased people, and SQLite's write-ahead
        logs are emptied. This blocks. A write-ahead log that a reader still needs is left for the next call.
        """
        with self._scrubbing:
            revision = self._watcher.controls.tombstones.revision
            if revision != self._drained_revision:
                self._drain.drain()  # both of these drop the rows of erased people
                self._drain.retry_set_aside()
                self._drained_revision = revision
            with suppress(sqlite3.OperationalError):  # another worker is emptying them
                if revision != self._emptied_revision and all(map(empty_wal, self._sqlite_files)):
                    self._emptied_revision = revision
