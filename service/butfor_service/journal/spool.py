"""Where log rows wait for the database: a SQLite file in HOME that a machine's workers share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import orjson

from butfor.errors import ButforError
from butfor.storage.log import Entries

FORMAT = 1
DRAINED_AT_ONCE = 50  # commits of the request path, which become one


def prepare(home: Path) -> None:
    """Once, before any worker starts."""
    home.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(home / "spool.db", isolation_level=None)) as connection:
        if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
            raise ButforError(f"the spool in {home} has format {found}, from a newer butfor")
        connection.executescript(f"""
            PRAGMA auto_vacuum = FULL;
            PRAGMA journal_mode = WAL;
            CREATE TABLE IF NOT EXISTS waiting (
                id INTEGER PRIMARY KEY AUTOINCREMENT, entries BLOB NOT NULL
            );
            PRAGMA user_version = {FORMAT};
        """)


class Spool:
    def __init__(self, home: Path) -> None:
        self._file = home / "spool.db"
        self._local = threading.local()

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            connection = sqlite3.connect(self._file, timeout=0.4, isolation_level=None)
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
            self._local.connection = connection
        found: sqlite3.Connection = self._local.connection
        return found

    def add(self, entries: Entries) -> None:
        self._connection.execute("INSERT INTO waiting (entries) VALUES (?)", [orjson.dumps(entries)])

    def waiting(self) -> Iterator[dict[int, Entries]]:
        last = 0
        query = "SELECT id, entries FROM waiting WHERE id > ? ORDER BY id LIMIT ?"
        while rows := self._connection.execute(query, [last, DRAINED_AT_ONCE]).fetchall():
            yield {key: Entries(**orjson.loads(entries)) for key, entries in rows}
            last = rows[-1][0]

    def remove(self, keys: list[int]) -> list[int]:
        """Returns those that another worker had not removed already."""
        statement = f"DELETE FROM waiting WHERE id IN ({','.join('?' * len(keys))}) RETURNING id"
        return [key for (key,) in self._connection.execute(statement, keys).fetchall()]

    def backlog(self) -> int:
        return int(self._connection.execute("SELECT count(*) FROM waiting").fetchone()[0])
