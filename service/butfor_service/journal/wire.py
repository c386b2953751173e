"""Writing the log to Postgres from the event loop: one prepared statement, one round trip.

This speaks libpq directly, since a thread and a cursor cost as much again as the commit.
"""

import asyncio
import os
from functools import cache

import orjson
import psycopg
from psycopg.pq import ExecStatus
from sqlalchemy import Table

from butfor.storage.log import LAST_ERASURE, Entries
from butfor.storage.rows import insert_from_json


class Wires:
    """As many connections as there are writes at once: one for lists, and one for feedback."""

    def __init__(self, conninfo: str) -> None:
        self._conninfo = conninfo
        self._idle: list[_Wire] = []

    async def append(self, entries: Entries, made_at: int) -> bool:
        """As `append_unless_overtaken`."""
        self._idle = [wire for wire in self._idle if wire.open]
        wire = self._idle.pop() if self._idle else _Wire(await psycopg.AsyncConnection.connect(self._conninfo))
        try:
            written = await wire.append(entries, made_at)
        except BaseException:
            wire.close()  # a late reply must not be taken for the next write's
            raise
        self._idle.append(wire)
        return written

    def close(self) -> None:
        for wire in self._idle:
            wire.close()


class _Wire:
    def __init__(self, connection: psycopg.AsyncConnection) -> None:
        self._connection, self._pq = connection, connection.pgconn
        # A copy, since libpq closes its own on a failure, and the number may then be reused.
        self._loop, self._socket = asyncio.get_running_loop(), os.dup(self._pq.socket)
        self._direct: bool | None = None  # not through a pooler, whose sessions change hands
        self._prepared: set[bytes] = set()
        self._arrived = asyncio.Event()
        self._loop.add_reader(self._socket, self._receive)
        self.open = True

    async def append(self, entries: Entries, made_at: int) -> bool:
        if self._direct is None:  # a pooler greets its clients with a process id of its own making
            self._pq.send_query(b"SELECT WHERE pg_backend_pid() = %d" % self._pq.backend_pid)
            self._direct = await self._reply() == 1
        inserts = list(entries.inserts())
        name, statement = _statement(*((table, on_conflict) for table, _, on_conflict in inserts))
        parameters = [b"%d" % made_at, *(orjson.dumps(rows) for _, rows, _ in inserts)]
        if not self._direct:
            self._pq.send_query_params(statement, parameters)
        else:
            if name not in self._prepared:
                self._pq.send_prepare(name, statement)
                await self._reply()
                self._prepared.add(name)
            self._pq.send_query_prepared(name, parameters)
        return await self._reply() == 1

    def close(self) -> None:
        if self.open:
            self.open = False
            self._loop.remove_reader(self._socket)
            self._loop.remove_writer(self._socket)
            os.close(self._socket)
            self._pq.finish()

    async def _reply(self) -> int:
        """How many rows it has. It ends only after the commit, which may yet fail."""
        if self._pq.flush():  # there is more than the socket takes at once
            self._loop.add_writer(self._socket, self._send)
        rows = 0
        while self.open:
            if self._pq.is_busy():
                self._arrived.clear()
                await self._arrived.wait()
            elif (result := self._pq.get_result()) is None:
                return rows
            elif result.status == ExecStatus.FATAL_ERROR:
                raise psycopg.OperationalError(result.get_error_message())
            else:
                rows += result.ntuples
        raise psycopg.OperationalError("the connection was lost")

    def _receive(self) -> None:
        try:
            self._pq.consume_input()
        except psycopg.Error:
            self.close()
        self._arrived.set()

    def _send(self) -> None:
        try:
            if not self._pq.flush():
                self._loop.remove_writer(self._socket)
        except psycopg.Error:
            self.close()
        self._arrived.set()


@cache
def _statement(*inserts: tuple[Table, str]) -> tuple[bytes, bytes]:
    """Its name, and its text."""
    steps = (
        f"step{n} AS ({insert_from_json(table, f'${n}', on_conflict, 'EXISTS (TABLE in_time)')})"
        for n, (table, on_conflict) in enumerate(inserts, 2)
    )
    name = " ".join(table.name for table, _ in inserts)
    in_time = f"in_time AS (SELECT WHERE ({LAST_ERASURE}) < $1)"
    return name.encode(), f"WITH {in_time}, {', '.join(steps)} TABLE in_time".encode()
