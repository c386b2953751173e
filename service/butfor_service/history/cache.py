"""People in Redis. Each id has its latest feedback, and for a while a copy of what the database holds: its events, and
its person."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import orjson

from butfor.database.rows import to_json
from butfor.errors import UnavailableError
from butfor.log.event import HistoryEvent
from butfor.log.history import HISTORY_LENGTH
from butfor.log.lookups import StoredPerson
from butfor.log.person import Person
from butfor_service.history.redis import GuardedRedis, keys_apart

FEEDBACK_SECONDS = 7 * 86_400
COPY_SECONDS = 600  # a copy is read afresh this often, which makes up for whatever else Redis missed
PATIENCE_SHARE = 0.4  # of BUTFOR_PATIENCE
MOST_OUTDATED = 10_000  # keys whose change Redis missed, and which are dropped when it is back; past it, all are
MEND_SECONDS = 0.5

# Scripts, so that a batch is one command, and its answer one string.
# A read begins with a write: a Redis that takes none, as a replica or a full one, is missing events and must not
# answer. All the copies that are older than the second key are outdated.
_READ = """
redis.call('SET', KEYS[1], 1, 'PX', 1)
local outdated = redis.call('PTTL', KEYS[2])
local function read(id)
    local key = ARGV[1] .. '/stored:' .. id
    local copy = redis.call('HMGET', key, 'revision', 'person', 'events')
    if outdated > 0 and redis.call('PTTL', key) <= outdated then
        copy[1] = -1
    end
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


class CachedPerson(NamedTuple):
    """What Redis has of the person who has one id. An event may come twice."""

    person: Person | None
    feedback: Sequence[Sequence[Any]]  # for each of their ids, as `HistoryEvent`'s fields, oldest first
    copies: Sequence[Sequence[Any]]  # likewise, in no order
    imports_revision: int  # when the oldest copy was made; −1 if one is missing


class HistoryCache:
    """Histories that replicas share. Each call is quick, or raises UnavailableError."""

    def __init__(self, url: str, patience: float, namespace: str) -> None:
        self._redis = GuardedRedis(url, PATIENCE_SHARE * patience)
        self._call = self._redis.call
        self._prefix = f"butfor:{namespace}"
        self._marks = keys_apart(self._prefix)
        self._outdated: set[str] = set()

    async def read(self, ids: Sequence[str]) -> list[CachedPerson]:
        """What it has for each id."""
        await self._mend()
        found = await self._call("EVAL", _READ, 2, *self._marks, self._prefix, *ids)
        return [
            CachedPerson(
                person and _person(*person), [own for own, _ in events], [copy for _, copy in events], revision
            )
            for revision, person, events in orjson.loads(found)
        ]

    async def keep(self, people: Iterable[StoredPerson], imports_revision: int, *, linked: bool = False) -> None:
        """Keep these copies. Those of people who were `linked` just now replace any others."""
        keys, values = [], []
        for person, events in people:
            written = orjson.dumps((person.ids, person.asked_at, dict(person.enrolments)))
            keys += [self._key("/stored", id_) for id_ in person.ids]
            values += [part for theirs in events for part in (written, theirs)]
        with self._outdated_if_missed(keys if linked else ()):
            await self._call("EVAL", _KEEP, len(keys), *keys, imports_revision, "linked" * linked, *values)

    async def add(self, events: Iterable[tuple[str, HistoryEvent]]) -> None:
        """Add feedback, each event with its user's id."""
        members: dict[str, list[str]] = defaultdict(list)
        for user_id, event in sorted(events, key=lambda each: each[1].timestamp):
            members[user_id] += str(event.timestamp), to_json(tuple(event))
        latest = (orjson.dumps(each[-2 * HISTORY_LENGTH :]) for each in members.values())
        with self._outdated_if_missed(self._key("/stored", id_) for id_ in members):
            await self._call("EVAL", _ADD, len(members), *(self._key("/feedback", each) for each in members), *latest)

    async def drop(self, ids: Collection[str], *, feedback_too: bool = False) -> None:
        """Delete these ids' copies. It is tried even if Redis has just failed."""
        parts = ("/stored", "/feedback", "") if feedback_too else ("/stored",)  # "" is release 0.1.0's
        with self._outdated_if_missed(keys := [self._key(part, id_) for id_ in ids for part in parts]):
            await self._call("DEL", *keys, *self._outdated, insist=True)

    async def mend_forever(self) -> None:
        """The other workers read the copies that this one knows to be outdated, even if it is asked nothing itself."""
        while True:
            await asyncio.sleep(MEND_SECONDS)
            with suppress(UnavailableError):
                await self._mend()

    async def aclose(self) -> None:
        """Hang up."""
        await self._redis.aclose()

    async def _mend(self) -> None:
        if outdated := set(self._outdated):
            if len(outdated) == MOST_OUTDATED:
                await self._call("SET", self._marks[1], 1, "EX", COPY_SECONDS)
            await self._call("DEL", *outdated)
            self._outdated -= outdated

    def _key(self, part: str, user_id: str) -> str:
        return f"{self._prefix}{part}:{user_id}"

    @contextmanager
    def _outdated_if_missed(self, keys: Iterable[str]) -> Iterator[None]:
        try:
            yield
        except UnavailableError:
            self._outdated.update(islice(set(keys) - self._outdated, MOST_OUTDATED - len(self._outdated)))
            raise


def _person(ids: list[str], asked_at: list[int], enrolments: dict[str, Any]) -> Person:
    return Person(ids, asked_at, {name: tuple(each) for name, each in enrolments.items()})
