"""Finding the Postgres server that takes writes, among the hosts that a URL names and their addresses."""

import os
import socket
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from psycopg.conninfo import conninfo_attempts, conninfo_to_dict, make_conninfo

from butfor.errors import ButforError

# Without these, a server that has vanished holds a connection for a quarter of an hour.
_PATIENCE = {"connect_timeout": "5", "tcp_user_timeout": "15000", "keepalives_idle": "10"}
_AMONG_SEVERAL = {"connect_timeout": "2", "target_session_attrs": "read-write"}


class Hosts:
    """Makes connections. The address that last answered is tried first, so a dead one is waited for only once."""

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise ButforError("BUTFOR_DATABASE_URL is not a URL that psql would take") from None
        defaults = _PATIENCE | (_AMONG_SEVERAL if "," in str(given.get("host")) else {})
        self._parameters = {**defaults, **given, "client_encoding": "UTF8"}
        self.name = " ".join(f"{key}={given[key]}" for key in ("host", "port", "dbname", "options") if key in given)
        self.reached = make_conninfo("", **self._parameters)  # once one has answered, that address alone
        self._open, self._lock = WeakKeyDictionary[psycopg.Connection, str](), threading.Lock()

    def connect(self) -> psycopg.Connection:
        """Nothing is prepared on the server, so PgBouncer's transaction mode needs no setting."""
        addresses, failures = [make_conninfo("", **each) for each in conninfo_attempts(self._parameters)], []
        for address in sorted(addresses, key=self.reached.__ne__):
            try:
                connection = psycopg.connect(address, prepare_threshold=None)
            except psycopg.OperationalError as error:
                failures.append(str(error).strip().partition("\n")[0])
            else:
                with self._lock:
                    self.reached = self._open[connection] = address
                return connection
        raise psycopg.OperationalError("; ".join(dict.fromkeys(failures)))

    def leave_the_rest(self) -> None:
        """Find the server afresh, and hang up on any other. A thread that waits for a frozen one is then free again."""
        self.connect().close()
        with self._lock:
            elsewhere = [connection for connection, address in self._open.items() if address != self.reached]
        for connection in elsewhere:
            hang_up(connection)


def hang_up(connection: psycopg.BaseConnection[Any]) -> None:
    """Make whatever waits on this connection fail at once. Any thread may call it."""
    with suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)
