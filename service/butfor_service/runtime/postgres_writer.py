"""Writing the log to Postgres from the event loop, so that it commits while the next requests are being parsed."""

import asyncio
import os
import socket
from contextlib import suppress

import psycopg
from psycopg import AsyncConnection, AsyncCursor

from butfor.log.writer import Entries, append_statement


class PostgresWriter:
    """Keeps as many connections as there are writes at once: one for lists, and one for feedback."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._idle: list[AsyncCursor] = []  # each with its own connection; a cursor remembers its last statement

    async def append(self, entries: Entries, made_at: int, patience: float) -> bool:
        """As `append_unless_overtaken`, in one round trip. After `patience` seconds it raises TimeoutError, and the
        rows may land all the same."""
        deadline = asyncio.get_running_loop().time() + patience
        statement, parameters = append_statement(entries, made_at)
        if self._idle:
            with suppress(psycopg.OperationalError):  # it may have been dropped while idle, which is no outage
                return await self._write(self._idle.pop(), statement, parameters, deadline)
        return await self._write(await self._connect(deadline), statement, parameters, deadline)

    async def aclose(self) -> None:
        """Let go of its connections."""
        while self._idle:
            await self._idle.pop().connection.close()

    async def _write(self, cursor: AsyncCursor, statement: str, parameters: list[object], deadline: float) -> bool:
        written = await _has_row(cursor, statement, parameters, deadline)
        self._idle.append(cursor)
        return written

    async def _connect(self, deadline: float) -> AsyncCursor:
        """Statements are prepared only on a direct connection, since a pooler's sessions change hands. A pooler
        greets its clients with a process id of its own making."""
        async with asyncio.timeout_at(deadline):
            connection = await AsyncConnection.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        cursor = connection.cursor()
        if await _has_row(cursor, "SELECT WHERE pg_backend_pid() = %s", [connection.info.backend_pid], deadline):
            connection.prepare_threshold = 0
        return cursor


async def _has_row(cursor: AsyncCursor, statement: str, parameters: list[object], deadline: float) -> bool:
    """Run a statement. On any failure the connection is closed, and a late reply goes with it.

    At the deadline it hangs up. If it were cancelled instead, psycopg would wait ten seconds for a frozen server.
    """
    connection, timed_out = cursor.connection, False

    def hang_up() -> None:
        nonlocal timed_out
        timed_out = True
        with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
            duplicate.shutdown(socket.SHUT_RDWR)

    timer = asyncio.get_running_loop().call_at(deadline, hang_up)
    try:
        return (await cursor.execute(statement, parameters)).rowcount > 0
    except BaseException as error:
        await connection.close()
        if timed_out and isinstance(error, psycopg.Error):
            raise TimeoutError from None
        raise
    finally:
        timer.cancel()
