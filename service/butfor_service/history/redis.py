"""Calls to Redis, which either answers quickly or is done without."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from redis import ConnectionError as RedisConnectionError
from redis import RedisError, ResponseError
from redis import TimeoutError as RedisTimeoutError
from redis.asyncio.connection import AbstractConnection, ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ClusterCrossSlotError, ClusterDownError, InvalidResponse, MovedError

from butfor.errors import ButforError, UnavailableError
from butfor_service.runtime.breaker import CircuitBreaker
from butfor_service.runtime.idle import IdleConnections
from butfor_service.runtime.timeouts import with_timeout

BACKOFF_SECONDS = 2  # after a failure, before Redis is waited for again
CHECK_TIMEOUT_SECONDS = 2
LONGEST_EXPLANATION = 200  # characters

logger = logging.getLogger(__name__)


class GuardedRedis:
    """Redis behind a timeout and a circuit breaker. Every command that it is given must be safe to repeat."""

    def __init__(self, url: str, timeout: float) -> None:
        self._timeout = timeout
        self._new_connection = _connection_factory(url)
        self._idle = IdleConnections[AbstractConnection]()
        self._breaker = CircuitBreaker("redis", "Redis is not answering", reset_after=BACKOFF_SECONDS)

    async def call(self, *command: Any, insist: bool = False) -> Any:
        """Send one command to Redis and return its reply, or raise UnavailableError if it fails or takes too long.

        Soon after a failure the error is raised without trying, unless the caller says to `insist`.
        """
        if not (insist or self._breaker.allows_calls):
            raise self._breaker.refuse()
        connection = self._idle.take() or self._new_connection()
        try:
            # A connection that is given up on closes itself, and its late reply goes with it.
            return await with_timeout(_send(connection, command), self._timeout)
        except (RedisError, OSError) as error:
            logger.warning("going on without Redis: %s", _explain(error))
            self._breaker.trip()
            # After a failover, only a new connection finds the new primary.
            await connection.disconnect(nowait=True)
            await self.aclose()
        finally:
            self._idle.put_back(connection)
        raise self._breaker.refuse()

    async def aclose(self) -> None:
        """Close the idle connections. A later call connects again."""
        for connection in self._idle.take_all():
            await connection.disconnect(nowait=True)


def check_redis(url: str) -> None:
    """Check that the Redis at `url` can be used, by writing a key that expires at once.

    Raises ButforError for a URL that could never work, such as a Redis Cluster's, and its subclass UnavailableError if
    the server only takes no writes just now.
    """
    new_connection = _connection_factory(url)
    try:
        failure = asyncio.run(_try_writing(new_connection()))
    except Exception as error:  # redis-py passes a URL's options on unchecked, and a wrong one may raise anything
        raise ButforError(f"BUTFOR_REDIS_URL has a wrong option: {error}") from None
    if isinstance(failure, ClusterDownError | MovedError | ClusterCrossSlotError):
        raise ButforError(
            "BUTFOR_REDIS_URL is a Redis Cluster, where one person's keys would be on several nodes: "
            "use a single Redis, or none"
        )
    if "DB index" in str(failure) or "SELECT is not allowed" in str(failure):
        raise ButforError(f"BUTFOR_REDIS_URL names a database that this Redis lacks: {failure}")
    if failure:
        raise UnavailableError(f"Redis failed: {_explain(failure)}")


def marker_keys(prefix: str) -> tuple[str, str]:
    """Return the key that is written to test for writes, and the key that marks all cached histories as outdated.

    A Redis Cluster keeps the two in different slots, and so refuses any script that names both.
    """
    return f"{prefix}/written{{a}}", f"{prefix}/outdated{{b}}"


async def _try_writing(connection: AbstractConnection) -> Exception | None:
    """Run a script that writes, and return how the server failed, or None if it did not."""
    command = "EVAL", "return redis.call('SET', KEYS[1], 1, 'PX', 1)", 2, *marker_keys("butfor")
    try:
        await asyncio.wait_for(_send(connection, command), CHECK_TIMEOUT_SECONDS)
    except (RedisConnectionError, RedisTimeoutError, ResponseError, InvalidResponse, OSError) as error:
        return error
    finally:
        await connection.disconnect(nowait=True)
    return None


def _connection_factory(url: str) -> Callable[[], AbstractConnection]:
    """Return a function that makes connections to `url`. redis-py's pool is used for no more: see `runtime.idle`."""
    try:
        return ConnectionPool.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0)).make_connection
    except ValueError as error:
        raise ButforError(f"BUTFOR_REDIS_URL must look like redis://host:6379/0: {error}") from None


async def _send(connection: AbstractConnection, command: Sequence[Any]) -> Any:
    """Send a command and return its reply, connecting first if need be."""

    async def send_once() -> Any:
        await connection.send_command(*command, check_health=False)
        return await connection.read_response()

    if connection.is_connected:
        with suppress(RedisConnectionError):  # Redis may have hung up while the connection was idle
            return await send_once()
    return await send_once()


def _explain(error: Exception) -> str:
    return f"{type(error).__name__} {error}".strip()[:LONGEST_EXPLANATION]
