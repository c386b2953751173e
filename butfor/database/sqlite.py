"""SQLite, set up to be durable, and to keep nothing of what is deleted."""

import fcntl
import sqlite3
from contextlib import closing
from pathlib import Path

from butfor.errors import ButforError

OLDEST = (3, 35)  # the first with RETURNING
CAREFULLY = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"


def require_recent() -> None:
    """Refuse a library that would fail only later, on the first statement that it cannot parse."""
    if sqlite3.sqlite_version_info < OLDEST:
        found, needed = (".".join(map(str, each)) for each in (sqlite3.sqlite_version_info, OLDEST))
        raise ButforError(f"this Python has SQLite {found}, and butfor needs {needed} or later: use a newer Python")


def connect(file: Path) -> sqlite3.Connection:
    """To the embedded database."""
    connection = sqlite3.connect(file, timeout=60, isolation_level=None, check_same_thread=False)
    if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        with Path(f"{file}.journal.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # the switch does not wait for a rival's
            connection.execute("PRAGMA journal_mode = WAL")
    connection.executescript(CAREFULLY)
    return connection


def empty_wal(file: Path) -> bool:
    """Its write-ahead log holds old copies of pages, deleted rows and all. False if a reader still needs it.
    Writers wait for the last step, so that is tried only once it can get through."""
    with closing(sqlite3.connect(file, timeout=0.1)) as connection:
        is_busy, pages, copied = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        return (
            not is_busy and pages == copied and not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        )
