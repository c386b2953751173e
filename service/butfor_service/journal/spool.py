"""Where log rows wait for the database: a SQLite file in HOME that a machine's workers share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate
from pathlib import Path

import orjson
from xxhash import xxh3_64_intdigest

from butfor.database.sqlite import CAREFULLY, require_recent
from butfor.errors import ButforError
from butfor.log.writer import LogEntries

FORMAT = 2  # 1 had no links
WAITING, SET_ASIDE = "spool.db", "set-aside.db"  # the second holds rows that the database refused
DRAINED_AT_ONCE = 50  # commits of the request path, which become one
BYTES_AT_ONCE = 1 << 20  # or fewer, so that requests do not wait long for that


def prepare(home: Path) -> None:
    """Create the spool's files, or refuse those of a newer butfor. Call it once, before any worker starts."""
    require_recent()
    home.mkdir(parents=True, exist_ok=True)
    for name in WAITING, SET_ASIDE:
        _prepare(home / name)


def _prepare(file: Path) -> None:
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise ButforError(f"the spool {file} has format {found}, from a newer butfor")
        connection.executescript(f"""
            PRAGMA auto_vacuum = FULL;
            PRAGMA journal_mode = WAL;
            CREATE TABLE IF NOT EXISTS waiting (
                id INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB NOT NULL
            );
            PRAGMA user_version = {FORMAT};
        """)


class Spool:
    """A durable queue of log rows. Any thread may use it."""

    def __init__(self, home: Path, name: str = WAITING) -> None:
        self.file = home / name
        self._local = threading.local()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self.file, timeout=0.4, isolation_level=None)
            connection.executescript(CAREFULLY)
            self._local.connection = connection
        found: sqlite3.Connection = self._local.connection
        return found

    def add(self, entries: LogEntries) -> None:
        """Returns once they are on disk."""
        self._connection.execute("INSERT INTO waiting (entries) VALUES (?)", [orjson.dumps(entries)])

    def add_once(self, entries: LogEntries) -> bool:
        """Keyed by their content. Returns False if another worker has added the same."""
        content = orjson.dumps(entries)
        key = xxh3_64_intdigest(content) >> 1  # SQLite's keys are signed
        return self._connection.execute("INSERT OR IGNORE INTO waiting VALUES (?, ?)", [key, content]).rowcount == 1

    def waiting(self) -> Iterator[dict[int, LogEntries]]:
        """All that it holds, by key, in chunks."""
        last = 0
        query = "SELECT id, entries FROM waiting WHERE id > ? ORDER BY id LIMIT ?"
        while rows := self._connection.execute(query, [last, DRAINED_AT_ONCE]).fetchall():
            sizes = accumulate((len(entries) for _, entries in rows), initial=0)
            rows = [row for row, before in zip(rows, sizes, strict=False) if before < BYTES_AT_ONCE]
            yield {key: LogEntries(**orjson.loads(entries)) for key, entries in rows}
            last = rows[-1][0]

    def remove(self, keys: list[int]) -> list[int]:
        """Delete by key. Returns the keys that another worker had not removed already."""
        statement = f"DELETE FROM waiting WHERE id IN ({','.join('?' * len(keys))}) RETURNING id"
        return [key for (key,) in self._connection.execute(statement, keys).fetchall()]

    def backlog(self) -> int:
        """How many additions it still holds."""
        return int(self._connection.execute("SELECT count(*) FROM waiting").fetchone()[0])
