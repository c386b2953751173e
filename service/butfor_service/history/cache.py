"""Users' events in Redis. Each user has their latest feedback, and for a while a copy of what the database holds."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson
from redis import ConnectionError as RedisConnectionError
from redis import RedisError
from redis.asyncio.connection import AbstractConnection, ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from butfor.database.rows import to_json
from butfor.errors import ButforError, UnavailableError
from butfor.log.event import Event
from butfor.log.history import HISTORY_LENGTH
from butfor_service.monitoring import metrics

FEEDBACK_SECONDS = 7 * 86_400
COPY_SECONDS = 600  # a copy is read afresh this often, which makes up for whatever else Redis missed
PATIENCE_SHARE = 0.4  # of BUTFOR_PATIENCE
MOST_OUTDATED = 10_000  # users whose feedback Redis missed, and whose copies are dropped when it is back
REST_SECONDS = 2  # after a failure, before Redis is waited for again

# Scripts, so that a batch is one command, and its answer one string. A copy is [imports' revision, events].
_READ = """
local users = {}
for n = 1, #KEYS, 2 do
    local feedback = table.concat(redis.call('ZRANGE', KEYS[n], 0, -1), ',')
    users[#users + 1] = '[[' .. feedback .. '],' .. (redis.call('GET', KEYS[n + 1]) or '[-1,[]]') .. ']'
end
return '[' .. table.concat(users, ',') .. ']'
"""
_KEEP = f"for n, key in ipairs(KEYS) do redis.call('SET', key, ARGV[n], 'EX', {COPY_SECONDS}) end"
_ADD = f"""
for n, key in ipairs(KEYS) do
    redis.call('ZADD', key, 'NX', unpack(cjson.decode(ARGV[n])))
    redis.call('ZREMRANGEBYRANK', key, 0, -{HISTORY_LENGTH + 1})
    redis.call('EXPIRE', key, {FEEDBACK_SECONDS})
end
"""

logger = logging.getLogger(__name__)


def connection_pool(url: str) -> ConnectionPool:
    """From BUTFOR_REDIS_URL. It only makes connections: borrowing from it costs more than Redis takes to answer."""
    try:
        return ConnectionPool.from_url(url, socket_timeout=None, retry=Retry(NoBackoff(), 0))
    except ValueError:
        raise ButforError("BUTFOR_REDIS_URL must look like redis://host:6379/0") from None


class Cached(NamedTuple):
    """What Redis has of one user. An event may be in both parts, or come twice."""

    feedback: Iterable[Event]
    copy: Iterable[Event]
    imports_revision: int  # when the copy was made; −1 if there is none


class HistoryCache:
    """Histories that replicas share. Each call is quick, or raises UnavailableError."""

    def __init__(self, url: str, patience: float, namespace: str) -> None:
        self._patience = PATIENCE_SHARE * patience
        self._connection: Callable[[], AbstractConnection] = connection_pool(url).make_connection
        self._idle: list[AbstractConnection] = []
        self._prefix = f"butfor:{namespace}"
        self._resting_until = 0.0
        self._outdated: set[str] = set()

    async def read(self, user_ids: Sequence[str]) -> list[Cached]:
        """What it has of each user."""
        if outdated := set(self._outdated):
            await self._call("DEL", *(self._key("/copy", user_id) for user_id in outdated))
            self._outdated -= outdated
        keys = [self._key(part, user_id) for user_id in user_ids for part in ("/feedback", "/copy")]
        return [
            Cached(map(Event._make, reversed(feedback)), map(Event._make, copy), revision)
            for feedback, (revision, copy) in orjson.loads(await self._call("EVAL", _READ, len(keys), *keys))
        ]

    async def keep(self, copies: Mapping[str, str], imports_revision: int) -> None:
        """Keep these users' events, as JSON from the database."""
        keys = [self._key("/copy", user_id) for user_id in copies]
        await self._call("EVAL", _KEEP, len(keys), *keys, *(f"[{imports_revision},{each}]" for each in copies.values()))

    async def add(self, events: Iterable[tuple[str, Event]]) -> None:
        """Add feedback, each event with its user's id."""
        members: dict[str, list[str]] = defaultdict(list)
        for user_id, event in sorted(events, key=lambda each: each[1].timestamp):
            members[user_id] += str(event.timestamp), to_json(tuple(event))
        latest = (orjson.dumps(each[-2 * HISTORY_LENGTH :]) for each in members.values())
        try:
            await self._call("EVAL", _ADD, len(members), *(self._key("/feedback", each) for each in members), *latest)
        except UnavailableError:
            self._outdated.update(islice(members, MOST_OUTDATED - len(self._outdated)))
            raise

    async def forget(self, user_id: str) -> None:
        """Delete a user's history. It is tried even if Redis has just failed."""
        self._resting_until = 0
        parts = "/feedback", "/copy", ""  # the last is release 0.1.0's
        await self._call("DEL", *(self._key(part, user_id) for part in parts))

    async def aclose(self) -> None:
        """Hang up."""
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    def _key(self, part: str, user_id: str) -> str:
        return f"{self._prefix}{part}:{user_id}"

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
