"""Clearing one machine's files of what an erasure has left in them."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from butfor.database.sqlite import empty_wal
from butfor_service.journal.drain import Drain
from butfor_service.runtime.watcher import Watcher


class Scrubber:
    """The spools may hold an erased person's rows, and SQLite's write-ahead logs old copies of them. Every worker has
    one, so that each replica sees to its own."""

    def __init__(self, watcher: Watcher, drain: Drain, files: list[Path]) -> None:
        self._watcher, self._drain, self._files = watcher, drain, files
        self._drained = self._emptied = 0  # the revisions of the last erasures that each step has seen to
        self._turn = threading.Lock()

    def run(self) -> None:
        """If anyone has been erased since it last got through. This blocks."""
        with self._turn:
            erased = self._watcher.controls.tombstones.revision
            if erased != self._drained:
                self._drain.run()  # which drops their rows
                self._drain.retry()
                self._drained = erased
            with suppress(sqlite3.OperationalError):  # another worker is at it
                if erased != self._emptied and all(map(empty_wal, self._files)):
                    self._emptied = erased
