"""The open connections that the request path reuses, to Postgres and to Redis.

No library's pool is used here, because borrowing from one costs much of what a call does. In the worker's CPU time,
a read of one person took 1.37 times as long through SQLAlchemy's pool with no ping or reset, a write of one list 1.34
times as long through psycopg_pool, and a small script 1.44 times as long through redis-py's pool. Also, psycopg_pool
connects in the background, so a request would learn of a refused connection only by waiting out its whole timeout.
"""

from collections.abc import Iterator
from typing import Generic, TypeVar

Open = TypeVar("Open")  # a connection, or something that holds one


class IdleConnections(Generic[Open]):
    """A stack of open connections that nobody is using. Any thread may use it.

    It has no limit, and grows to as many connections as were ever in use at once.
    """

    def __init__(self) -> None:
        self._stack: list[Open] = []

    def take(self) -> Open | None:
        """Remove and return the connection that was put back last, or return None if none is idle."""
        try:
            return self._stack.pop()
        except IndexError:
            return None

    def put_back(self, connection: Open) -> None:
        """Keep a connection that is no longer in use for the next caller."""
        self._stack.append(connection)

    def take_all(self) -> Iterator[Open]:
        """Remove and yield the idle connections one by one, so that the caller can close them."""
        while (connection := self.take()) is not None:
            yield connection
