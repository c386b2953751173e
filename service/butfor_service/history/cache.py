"""People in Redis. Each id has its latest feedback, and for a while a copy of what the database holds: its events, and
its person."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
from butfor.log.lookups import Stored
from butfor.log.person import Person
from butfor_service.monitoring import metrics

FEEDBACK_SECONDS = 7 * 86_400
COPY_SECONDS = 600  # a copy is read afresh this often, which makes up for whatever else Redis missed
PATIENCE_SHARE = 0.4  # of BUTFOR_PATIENCE
MOST_OUTDATED = 10_000  # keys whose change Redis missed, and which are dropped when it is back
REST_SECONDS = 2  # after a failure, before Redis is waited for again

# Scripts, so that a batch is one command, and its answer one string.
_READ = """
local function read(id)
    local copy = redis.call('HMGET', ARGV[1] .. '/stored:' .. id, 'revision', 'person', 'events')
    local feedback = table.concat(redis.call('ZRANGE', ARGV[1] .. '/feedback:' .. id, 0, -1), ',')
    return tonumber(copy[1] or -1), copy[2], '[[' .. feedback .. '],' .. (copy[3] or '[]') .. ']'
end
local people = {}
for n = 2, #ARGV do
    local revision, person, own = read(ARGV[n])
    local events = {own}
    for m, id in ipairs(person and cjson.decode(person)[1] or {}) do
        if id == ARGV[n] then
            events[m] = own
        else
            local theirs, _, parts = read(id)
            revision, events[m] = math.min(revision, theirs), parts
        end
    end
    people[n - 1] = string.format('[%d,%s,[%s]]', revision, person or 'null', table.concat(events, ','))
end
return '[' .. table.concat(people, ',') .. ']'
"""
# A copy that was read before a link must not land on one that was written after it.
_KEEP = f"""
for n, key in ipairs(KEYS) do
    local person, events = ARGV[2 * n + 1], ARGV[2 * n + 2]
    local held = redis.call('HMGET', key, 'revision', 'person')
    if ARGV[2] == 'linked' or tonumber(held[1] or -1) < tonumber(ARGV[1]) or held[2] == person then
        redis.call('HSET', key, 'revision', ARGV[1], 'person', person, 'events', events)
        redis.call('EXPIRE', key, {COPY_SECONDS})
    end
end
"""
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
    """What Redis has of the person who has one id. An event may come twice."""

    person: Person | None
    feedback: Sequence[Sequence[Any]]  # for each of their ids, as `Event`'s fields, oldest first
    copies: Sequence[Sequence[Any]]  # likewise, in no order
    imports_revision: int  # when the oldest copy was made; −1 if one is missing


class HistoryCache:
    """Histories that replicas share. Each call is quick, or raises UnavailableError."""

    def __init__(self, url: str, patience: float, namespace: str) -> None:
        self._patience = PATIENCE_SHARE * patience
        self._connection: Callable[[], AbstractConnection] = connection_pool(url).make_connection
        self._idle: list[AbstractConnection] = []
        self._prefix = f"butfor:{namespace}"
        self._resting_until = 0.0
        self._outdated: set[str] = set()

    async def read(self, ids: Sequence[str]) -> list[Cached]:
        """What it has for each id."""
        if outdated := set(self._outdated):
            await self._call("DEL", *outdated)
            self._outdated -= outdated
        return [
            Cached(person and _person(*person), [own for own, _ in events], [copy for _, copy in events], revision)
            for revision, person, events in orjson.loads(await self._call("EVAL", _READ, 0, self._prefix, *ids))
        ]

    async def keep(self, people: Iterable[Stored], imports_revision: int, *, linked: bool = False) -> None:
        """Keep these copies. Those of people who were `linked` just now replace any others."""
        keys, values = [], []
        for person, events in people:
            written = orjson.dumps((person.ids, person.asked_at, dict(person.enrolments)))
            keys += [self._key("/stored", id_) for id_ in person.ids]
            values += [part for theirs in events for part in (written, theirs)]
        with self._outdated_if_missed(keys if linked else ()):
            await self._call("EVAL", _KEEP, len(keys), *keys, imports_revision, "linked" * linked, *values)

    async def add(self, events: Iterable[tuple[str, Event]]) -> None:
        """Add feedback, each event with its user's id."""
        members: dict[str, list[str]] = defaultdict(list)
        for user_id, event in sorted(events, key=lambda each: each[1].timestamp):
            members[user_id] += str(event.timestamp), to_json(tuple(event))
        latest = (orjson.dumps(each[-2 * HISTORY_LENGTH :]) for each in members.values())
        with self._outdated_if_missed(self._key("/stored", id_) for id_ in members):
            await self._call("EVAL", _ADD, len(members), *(self._key("/feedback", each) for each in members), *latest)

    async def drop(self, ids: Collection[str], *, feedback_too: bool = False) -> None:
        """Delete these ids' copies. It is tried even if Redis has just failed."""
        self._resting_until = 0
        parts = ("/stored", "/feedback", "") if feedback_too else ("/stored",)  # "" is release 0.1.0's
        with self._outdated_if_missed(keys := [self._key(part, id_) for id_ in ids for part in parts]):
            await self._call("DEL", *keys, *self._outdated)

    async def aclose(self) -> None:
        """Hang up."""
        while self._idle:
            await self._idle.pop().disconnect(nowait=True)

    def _key(self, part: str, user_id: str) -> str:
        return f"{self._prefix}{part}:{user_id}"

    @contextmanager
    def _outdated_if_missed(self, keys: Iterable[str]) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            self._outdated.update(islice(keys, MOST_OUTDATED - len(self._outdated)))
            raise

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


def _person(ids: list[str], asked_at: list[int], enrolments: dict[str, Any]) -> Person:
    return Person(ids, asked_at, {name: tuple(each) for name, each in enrolments.items()})


async def _exchange(connection: AbstractConnection, command: Sequence[Any]) -> Any:
    """It connects if need be, and disconnects on a failure. Every command here is safe to repeat."""
    await connection.send_command(*command, check_health=False)
    return await connection.read_response()
