"""Writing the log to Postgres from the event loop, so that it commits while the next requests are being parsed."""

import psycopg
from psycopg import AsyncConnection, AsyncCursor

from butfor.database.hosts import PostgresHosts, hang_up
from butfor.log.writer import LogEntries, append_statement
from butfor_service.runtime.idle import IdleConnections
from butfor_service.runtime.timeouts import Countdown, with_timeout


class PostgresWriter:
    """A writer of log rows that takes one round trip to Postgres for each write.

    It keeps as many connections as there are writes at once: one or two for lists, and as many for feedback.
    """

    def __init__(self, hosts: PostgresHosts) -> None:
        self._hosts = hosts
        # Each cursor has a connection of its own. The cursor is kept too, since it remembers its last statement.
        self._idle = IdleConnections[AsyncCursor]()

    async def append(self, entries: LogEntries, made_at: int, timeout_seconds: float) -> bool:
        """Write rows to the log unless anyone has been erased since `made_at`, and return whether they were written.

        The rows may include no links. Raises TimeoutError after `timeout_seconds`, and the rows may then land all the
        same.
        """
        statement, parameters = append_statement(entries, made_at)
        cursor = self._idle.take()
        if cursor is not None:
            try:
                return await self._write(cursor, statement, parameters, timeout_seconds=timeout_seconds)
            except TimeoutError:
                await self.aclose()  # the other connections are to the same server
                raise
            except (psycopg.OperationalError, psycopg.InternalError):
                await self.aclose()  # it was dropped while idle, or its server has become a standby
        cursor = await self._connect(timeout_seconds)
        return await self._write(cursor, statement, parameters, timeout_seconds=timeout_seconds)

    async def aclose(self) -> None:
        """Close the idle connections. A later write connects again."""
        for cursor in self._idle.take_all():
            await cursor.connection.close()

    async def _write(
        self, cursor: AsyncCursor, statement: str, parameters: list[object], *, timeout_seconds: float
    ) -> bool:
        """Run the statement that writes, and keep the cursor for the next write if it succeeds."""
        is_written = await _returns_row(cursor, statement, parameters, timeout_seconds=timeout_seconds)
        self._idle.put_back(cursor)
        return is_written

    async def _connect(self, timeout_seconds: float) -> AsyncCursor:
        """Return a cursor on a new connection to the server that last answered.

        Statements are prepared only on a direct connection, since a pooler's sessions change hands. A pooler is known
        by greeting its clients with a process id of its own making.
        """
        connecting = AsyncConnection.connect(self._hosts.reached, autocommit=True, prepare_threshold=None)
        connection = await with_timeout(connecting, timeout_seconds)
        cursor = connection.cursor()
        greeted_pid = connection.info.backend_pid
        is_direct = await _returns_row(
            cursor, "SELECT WHERE pg_backend_pid() = %s", [greeted_pid], timeout_seconds=timeout_seconds
        )
        if is_direct:
            connection.prepare_threshold = 0
        return cursor


async def _returns_row(
    cursor: AsyncCursor, statement: str, parameters: list[object], *, timeout_seconds: float
) -> bool:
    """Run a statement, and return whether it gave any row.

    On any failure the connection is closed, and a late reply goes with it. At the timeout the socket is shut down and
    TimeoutError is raised. If the call were cancelled instead, psycopg would wait ten seconds for a frozen server.
    """
    connection = cursor.connection
    has_timed_out = False

    def give_up() -> None:
        nonlocal has_timed_out
        has_timed_out = True
        hang_up(connection)

    countdown = Countdown(timeout_seconds, give_up)
    try:
        await cursor.execute(statement, parameters)
        return cursor.rowcount > 0
    except BaseException as error:
        await connection.close()
        if has_timed_out and isinstance(error, psycopg.Error):
            raise TimeoutError from None
        raise
    finally:
        countdown.cancel()
