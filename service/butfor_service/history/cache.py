"""Users' latest events in Redis: a capped, expiring sorted set for each."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import orjson
from redis import ConnectionError as RedisConnectionError
from redis import RedisError
from redis.asyncio.connection import AbstractConnection, ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from butfor.database.rows import Row
from butfor.errors import ButforError, UnavailableError
from butfor.log.event import Event
from butfor.policy.scoring import FOLLOWED_FOR
from butfor.times import SECOND
from butfor_service.monitoring import metrics

KEPT_PER_USER = 50
PATIENCE_SHARE = 0.4  # of BUTFOR_PATIENCE
REST_SECONDS = 2  # after a failure, before Redis is waited for again

# Scripts, so that a batch is one command, and its answer one string.
_READ = """
local users = {}
for n, key in ipairs(KEYS) do
    local events = {}
    local found = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    for m = 1, #found, 2 do events[#events + 1] = '[' .. found[m + 1] .. ',' .. found[m] end
    users[n] = '[' .. table.concat(events, ',') .. ']'
end
return '[' .. table.concat(users, ',') .. ']'
"""
_ADD = f"""
for n, key in ipairs(KEYS) do
    redis.call('ZADD', key, 'NX', unpack(cjson.decode(ARGV[n])))
    redis.call('ZREMRANGEBYRANK', key, 0, -{KEPT_PER_USER + 1})
    redis.call('EXPIRE', key, {FOLLOWED_FOR // SECOND})
end
"""

logger = logging.getLogger(__name__)


def connection_pool(url: str) -> ConnectionPool:
    """From BUTFOR_REDIS_URL. It only makes connections: borrowing from it costs more than Redis takes to answer."""
    try:
        return ConnectionPool.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0))
    except ValueError:
        raise ButforError("BUTFOR_REDIS_URL must look like redis://host:6379/0") from None


class HistoryCache:
    """Histories that replicas share. Each call is quick, or raises UnavailableError."""

    def __init__(self, url: str, patience: float, namespace: str) -> None:
        self._patience = PATIENCE_SHARE * patience
        self._connection: Callable[[], AbstractConnection] = connection_pool(url).make_connection
        self._idle: list[AbstractConnection] = []
        self._prefix = f"butfor:{namespace}:"
        self._resting_until = 0.0

    async def read(self, user_ids: Sequence[str]) -> list[list[Event]]:
        """Each user's history, oldest first."""
        reply = await self._call("EVAL", _READ, len(user_ids), *self._keys(user_ids))
        return [[_event(*member) for member in members] for members in orjson.loads(reply)]

    async def add(self, events: Sequence[Row]) -> None:
        """Add rows of the log to their users' histories."""
        members: dict[str, list[str]] = defaultdict(list)
        for event in sorted(events, key=lambda event: event["timestamp"]):
            # The tail of a JSON array, which _READ starts with the score. An event sent twice
            # makes the same member, and so counts once.
            tail = orjson.dumps([event["type"], event["item_id"], event["event_id"], event.get("order_id")])[
                1:
            ].decode()
            # A fast clock must not date it past an erasure, or past the next model's watermark.
            members[event["user_id"]] += str(min(event["timestamp"], event["received_at"])), tail
        latest = (orjson.dumps(each[-2 * KEPT_PER_USER :]) for each in members.values())
        await self._call("EVAL", _ADD, len(members), *self._keys(list(members)), *latest)

    async def forget(self, user_id: str) -> None:
        """Delete a user's history. It is tried even if Redis has just failed."""
        self._resting_until = 0
        await self._call("DEL", *self._keys([user_id]))

    async def aclose(self) -> None:
        """Hang up."""
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    def _keys(self, user_ids: Sequence[str]) -> list[str]:
        return [self._prefix + user_id for user_id in user_ids]

    async def _call(self, *command: Any) -> Any:
        if time.monotonic() >= self._resting_until:
            connection = self._idle.pop() if self._idle else self._connection()
            try:
                # When given up on, a connection closes itself, and its late reply goes with it.
                async with asyncio.timeout(self._patience):
                    if connection.is_connected:
                        with suppress(RedisConnectionError):  # Redis may have hung up on it while it was idle
                            return await _exchange(connection, command)
                    return await _exchange(connection, command)
            except (RedisError, OSError) as error:
                logger.warning("going on without Redis: %s", type(error).__name__)
                self._resting_until = time.monotonic() + REST_SECONDS
            finally:
                self._idle.append(connection)
        metrics.FALLBACKS.labels("redis").inc()
        raise UnavailableError("Redis is not answering")


async def _exchange(connection: AbstractConnection, command: Sequence[Any]) -> Any:
    """It connects if need be, and disconnects on a failure. Every command here is safe to repeat."""
    await connection.send_command(*command, check_health=False)
    return await connection.read_response()


def _event(timestamp: float, type_: str, item_id: str, _event_id: str, order_id: str | None = None) -> Event:
    return Event(int(timestamp), type_, item_id, order_id)
