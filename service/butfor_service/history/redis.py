"""Calls to Redis, which answers quickly or is done without."""

import asyncio
import logging
import time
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
from butfor_service.monitoring import metrics
from butfor_service.runtime.timeouts import with_timeout

REST_SECONDS = 2  # after a failure, before Redis is waited for again
CHECK_SECONDS = 2

logger = logging.getLogger(__name__)


class GuardedRedis:
    """Redis behind a timeout and a circuit breaker. Every command that it is given must be safe to repeat."""

    def __init__(self, url: str, patience: float) -> None:
        self._patience, self._connection = patience, _connector(url)
        self._idle: list[AbstractConnection] = []
        self._resting_until = 0.0

    async def call(self, *command: Any, insist: bool = False) -> Any:
        """Its reply, or UnavailableError. Unless told to `insist`, it does not try soon after a failure."""
        if insist or time.monotonic() >= self._resting_until:
            connection = self._idle.pop() if self._idle else self._connection()
            try:  # when given up on, a connection closes itself, and its late reply goes with it
                return await with_timeout(_exchange(connection, command), self._patience)
            except (RedisError, OSError) as error:
                logger.warning("going on without Redis: %s", _explained(error))
                self._resting_until = time.monotonic() + REST_SECONDS
                await connection.disconnect(nowait=True)  # after a failover, only a new one finds the new primary
                await self.aclose()
            finally:
                self._idle.append(connection)
        metrics.FALLBACKS.labels("redis").inc()
        raise UnavailableError("Redis is not answering")

    async def aclose(self) -> None:
        """Hang up."""
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)


def check_redis(url: str) -> None:
    """Refuse a URL that could never work. Raises UnavailableError if its server takes no writes just now."""
    connect = _connector(url)
    try:
        failure = asyncio.run(_try_writing(connect()))
    except Exception as error:  # redis-py passes a URL's options on unchecked, and a wrong one raises anything
        raise ButforError(f"BUTFOR_REDIS_URL has a wrong option: {error}") from None
    if isinstance(failure, ClusterDownError | MovedError | ClusterCrossSlotError):
        raise ButforError(
            "BUTFOR_REDIS_URL is a Redis Cluster, where one person's keys would be on several nodes: "
            "use a single Redis, or none"
        )
    if "DB index" in str(failure) or "SELECT is not allowed" in str(failure):
        raise ButforError(f"BUTFOR_REDIS_URL names a database that this Redis lacks: {failure}")
    if failure:
        raise UnavailableError(f"Redis failed: {_explained(failure)}")


async def _try_writing(connection: AbstractConnection) -> Exception | None:
    """Returns how the server failed, if it did."""
    command = "EVAL", "return redis.call('SET', KEYS[1], 1, 'PX', 1)", 2, *keys_apart("butfor")
    try:
        await asyncio.wait_for(_exchange(connection, command), CHECK_SECONDS)
    except (RedisConnectionError, RedisTimeoutError, ResponseError, InvalidResponse, OSError) as error:
        return error
    finally:
        await connection.disconnect(nowait=True)
    return None


def keys_apart(prefix: str) -> tuple[str, str]:
    """Two keys that a Redis Cluster keeps in different slots, so that it refuses a script that names both."""
    return f"{prefix}/written{{a}}", f"{prefix}/outdated{{b}}"


def _connector(url: str) -> Callable[[], AbstractConnection]:
    """The pool only makes connections: borrowing from it costs more than Redis takes to answer."""
    try:
        return ConnectionPool.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0)).make_connection
    except ValueError as error:
        raise ButforError(f"BUTFOR_REDIS_URL must look like redis://host:6379/0: {error}") from None


async def _exchange(connection: AbstractConnection, command: Sequence[Any]) -> Any:
    """It connects if need be."""

    async def once() -> Any:
        await connection.send_command(*command, check_health=False)
        return await connection.read_response()

    if connection.is_connected:
        with suppress(RedisConnectionError):  # Redis may have hung up on it while it was idle
            return await once()
    return await once()


def _explained(error: Exception) -> str:
    return f"{type(error).__name__} {error}".strip()[:200]
