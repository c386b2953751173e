"""The database as a worker's routes see it: it answers in time, or it counts as down."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from butfor.database.database import FAILURES, Database, describe_error, refuses_rows
from butfor.database.state import hold_state, read_state
from butfor.errors import UnavailableError
from butfor.log.writer import LogEntries
from butfor_service.runtime.breaker import CircuitBreaker
from butfor_service.runtime.engines import PostgresAccess, SqliteAccess
from butfor_service.runtime.lanes import THREAD_COUNTS, Handle, Lane
from butfor_service.runtime.threads import DaemonThreadPool
from butfor_service.runtime.timeouts import with_timeout

T = TypeVar("T")

PING_TIMEOUT_SHARE = 2  # of BUTFOR_PATIENCE
_NOT_ANSWERING = "the database is not answering"

logger = logging.getLogger(__name__)


class GuardedDatabase:
    """The database behind timeouts and circuit breakers, for use from the event loop.

    Reads and writes have a breaker each, since a database that takes no writes may still be read. After a failure,
    requests do not wait for the database again until `probe` gets through.
    """

    def __init__(self, database: Database, request_timeout: float, *, up: bool = True) -> None:
        """Guard `database` with timeouts that follow from `request_timeout`, which is BUTFOR_PATIENCE in seconds.

        If it is not `up`, the database counts as down from the start.
        """
        self.database = database
        self._request_timeout = request_timeout
        self._access = SqliteAccess(database) if database.file else PostgresAccess(database)
        self._pools = {name: DaemonThreadPool(count) for name, count in THREAD_COUNTS.items()}
        self._reads = CircuitBreaker("database", _NOT_ANSWERING)
        self._writes = CircuitBreaker("database", _NOT_ANSWERING)
        if not up:
            self._count_as_down()

    @property
    def readable(self) -> bool:
        """Whether the database counts as answering reads in time."""
        return self._reads.allows_calls

    @property
    def writable(self) -> bool:
        """Whether the database counts as taking writes in time."""
        return self._writes.allows_calls

    async def run(self, lane: Lane[Handle], work: Callable[[Handle], T]) -> T:
        """Run blocking database work with the transaction, threads and timeout of `lane`, and return its result.

        The work is called with a connection, or in the lanes ADMIN_TASK and LONG_TASK with the `Database`. Raises
        UnavailableError if the database fails, takes too long, or counts as down. Work that took too long may still
        finish.
        """
        if lane.obeys_breaker and not self.readable:
            raise self._reads.refuse()
        try:
            if lane.pings_first and not self.database.file:
                await with_timeout(self._access.read(read_state), PING_TIMEOUT_SHARE * self._request_timeout)
            return await with_timeout(self._start(lane, work), lane.timeout(self._request_timeout))
        except (*FAILURES, TimeoutError) as error:
            logger.warning("the database failed: %s", describe_error(error))
            if lane.trips_breaker:
                self._count_as_down()
                raise self._reads.refuse() from None
            raise UnavailableError(_NOT_ANSWERING) from None

    async def append(self, entries: LogEntries, made_at: int) -> bool:
        """Write rows to the log, and return whether they were written.

        Nothing is written if the database refuses a row, or if anyone has been erased since the rows were `made_at`,
        in microseconds. Raises UnavailableError if the database fails, takes too long, or counts as down.

        This does not go through `run`, which takes a function. Taking rows lets it write them from the event loop, in
        one statement.
        """
        if not self.writable:
            raise self._writes.refuse()
        try:
            return await self._access.append(entries, made_at, self._request_timeout)
        except (*FAILURES, TimeoutError) as error:
            if refuses_rows(error):  # the database is up, and would take other rows
                return False
            logger.warning("the database failed: %s", describe_error(error))
            self._writes.trip()
            raise self._writes.refuse() from None

    def probe(self) -> None:
        """Try a database that counts as down again, and allow reads and then writes as each gets through.

        This blocks, so it is for a thread. If the database still fails, its error is raised.
        """
        if self.readable and self.writable:
            return
        self._access.reconnect()
        with self.database.read() as connection:
            read_state(connection)
        self._reads.reset()
        with self.database.write() as connection:
            hold_state(connection)
        self._writes.reset()
        logger.info("the database answers again")

    async def aclose(self) -> None:
        """Close the connections that the request path holds open."""
        await self._access.aclose()

    def _start(self, lane: Lane[Any], work: Callable[[Any], T]) -> Awaitable[T]:
        """Hand the work to its lane's threads, or else to the request path's open connections."""
        opens = lane.opens
        if opens is None or lane.pool is None:
            return self._access.read(work)

        def open_and_work() -> T:
            with opens(self.database) as handle:
                return work(handle)

        return self._pools[lane.pool].run(open_and_work)

    def _count_as_down(self) -> None:
        self._reads.trip()
        self._writes.trip()
