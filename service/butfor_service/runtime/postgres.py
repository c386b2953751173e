"""Writing the log to Postgres from the event loop: one statement, and one round trip."""

import asyncio
from contextlib import suppress

import psycopg
from psycopg import AsyncConnection

from butfor.log.writer import Entries, append_statement


class PostgresWriter:
    """Keeps as many connections as there are writes at once: one for lists, and one for feedback."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._idle: list[AsyncConnection] = []
        self._writes: set[asyncio.Task[bool]] = set()

    async def append(self, entries: Entries, made_at: int) -> bool:
        """As `append_unless_overtaken`. A write that is given up on goes on by itself, and may yet land: if it
        were cancelled, psycopg would first wait ten seconds for a frozen server."""
        write = asyncio.create_task(self._append(*append_statement(entries, made_at)))
        self._writes.add(write)
        write.add_done_callback(self._forget)
        return await asyncio.shield(write)

    async def close(self) -> None:
        """Hang up."""
        for write in self._writes:
            write.cancel()
        await asyncio.gather(*self._writes, return_exceptions=True)
        while self._idle:
            await self._idle.pop().close()

    def _forget(self, write: asyncio.Task[bool]) -> None:
        self._writes.discard(write)
        if not write.cancelled():
            write.exception()  # or asyncio would log the failure of a write that nobody waits for

    async def _append(self, statement: str, parameters: list[object]) -> bool:
        if self._idle:
            with suppress(psycopg.OperationalError):  # it may have been dropped while idle, which is no outage
                return await self._execute(self._idle.pop(), statement, parameters)
        return await self._execute(await self._connect(), statement, parameters)

    async def _execute(self, connection: AsyncConnection, statement: str, parameters: list[object]) -> bool:
        try:
            cursor = await connection.execute(statement, parameters)
        except BaseException:
            await connection.close()
            raise
        self._idle.append(connection)
        return cursor.rowcount == 1

    async def _connect(self) -> AsyncConnection:
        """Statements are prepared only on a direct connection, since a pooler's sessions change hands. A pooler
        greets its clients with a process id of its own making."""
        connection = await AsyncConnection.connect(self._conninfo, autocommit=True, prepare_threshold=None)
        cursor = await connection.execute("SELECT pg_backend_pid()")
        if await cursor.fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold = 0
        return connection
