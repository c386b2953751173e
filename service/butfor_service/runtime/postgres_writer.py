"""Writing the log to Postgres from the event loop, so that it commits while the next requests are being parsed."""

import psycopg
from psycopg import AsyncConnection, AsyncCursor

from butfor.database.hosts import Hosts, hang_up
from butfor.log.writer import LogEntries, append_statement
from butfor_service.runtime.timeouts import Countdown, with_timeout


class PostgresWriter:
    """Keeps as many connections as there are writes at once: one for lists, and one or two for feedback."""

    def __init__(self, hosts: Hosts) -> None:
        self._hosts = hosts
        self._idle: list[AsyncCursor] = []  # each with its own connection; a cursor remembers its last statement

    async def append(self, entries: LogEntries, made_at: int, patience: float) -> bool:
        """As `append_unless_overtaken`, in one round trip. After `patience` seconds it raises TimeoutError, and the
        rows may land all the same."""
        statement, parameters = append_statement(entries, made_at)
        if self._idle:
            try:
                return await self._write(self._idle.pop(), statement, parameters, patience)
            except (psycopg.OperationalError, psycopg.InternalError, TimeoutError) as error:
                await self.aclose()  # the others are to the same server
                if isinstance(error, TimeoutError):  # else it was dropped while idle, or has become a standby
                    raise
        return await self._write(await self._connect(patience), statement, parameters, patience)

    async def aclose(self) -> None:
        """Let go of its connections."""
        while self._idle:
            await self._idle.pop().connection.close()

    async def _write(self, cursor: AsyncCursor, statement: str, parameters: list[object], patience: float) -> bool:
        written = await _has_row(cursor, statement, parameters, patience)
        self._idle.append(cursor)
        return written

    async def _connect(self, patience: float) -> AsyncCursor:
        """Statements are prepared only on a direct connection, since a pooler's sessions change hands. A pooler
        greets its clients with a process id of its own making."""
        connecting = AsyncConnection.connect(self._hosts.reached, autocommit=True, prepare_threshold=None)
        connection = await with_timeout(connecting, patience)
        cursor = connection.cursor()
        if await _has_row(cursor, "SELECT WHERE pg_backend_pid() = %s", [connection.info.backend_pid], patience):
            connection.prepare_threshold = 0
        return cursor


async def _has_row(cursor: AsyncCursor, statement: str, parameters: list[object], patience: float) -> bool:
    """Run a statement. On any failure the connection is closed, and a late reply goes with it.

    At the deadline it hangs up. If it were cancelled instead, psycopg would wait ten seconds for a frozen server.
    """
    connection, timed_out = cursor.connection, False

    def give_up() -> None:
        nonlocal timed_out
        timed_out = True
        hang_up(connection)

    countdown = Countdown(patience, give_up)
    try:
        return (await cursor.execute(statement, parameters)).rowcount > 0
    except BaseException as error:
        await connection.close()
        if timed_out and isinstance(error, psycopg.Error):
            raise TimeoutError from None
        raise
    finally:
        countdown.cancel()
