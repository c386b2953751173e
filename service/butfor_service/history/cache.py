"""The cache of people in Redis, which replicas share.

Each id has two keys. `PREFIX/feedback:ID` is a sorted set of its latest feedback. `PREFIX/stored:ID` is, for a while, a
copy of what the database holds: the id's events, its person, and the revision of imports at which they were read. A
copy that has all of the id's feedback says so in `has_feedback_until`, and only later feedback is then read beside it.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

import orjson

from butfor.database.rows import to_json
from butfor.errors import UnavailableError
from butfor.log.event import HistoryEvent
from butfor.log.history import HISTORY_LENGTH
from butfor.log.lookups import StoredPerson, parse_events
from butfor.log.person import Person
from butfor_service.history.redis import GuardedRedis, marker_keys

FEEDBACK_SECONDS = 7 * 86_400
COPY_SECONDS = 600  # a copy is read afresh this often, which makes up for whatever else Redis missed
TIMEOUT_SHARE = 0.4  # of BUTFOR_PATIENCE
MOST_OUTDATED = 10_000  # keys whose change Redis missed, to delete when it is back; past this, all copies are outdated
KEYS_AT_ONCE = 1000  # that one step of a walk through Redis looks at
STALE_REVISION = -1  # the revision of a copy that is missing, or is to be read afresh from the database

# The calls are Lua scripts, so that a batch is one command, and its answer one string.

# KEYS: the two marker keys. ARGV: the prefix, and then the ids.
# Returns JSON: for each id, [revision, person, for each of the person's ids [feedback, copied events]].
# It begins with a write: a Redis that takes none, such as a replica or a full one, is missing events and must not
# answer. Every copy that is older than the second marker is outdated.
_READ_PEOPLE = """
redis.call('SET', KEYS[1], 1, 'PX', 1)
local outdated = redis.call('PTTL', KEYS[2])
local function read(id)
    local key = ARGV[1] .. '/stored:' .. id
    local copy = redis.call('HMGET', key, 'revision', 'person', 'events', 'has_feedback_until')
    if outdated > 0 and redis.call('PTTL', key) <= outdated then
        copy[1] = -1
    end
    local feedback = redis.call('ZRANGEBYSCORE', ARGV[1] .. '/feedback:' .. id, '(' .. (copy[4] or '-inf'), '+inf')
    return tonumber(copy[1] or -1), copy[2], '[[' .. table.concat(feedback, ',') .. '],' .. (copy[3] or '[]') .. ']'
end
local people = {}
for n = 2, #ARGV do
    local revision, person, own_events = read(ARGV[n])
    local events = {own_events}
    for m, id in ipairs(person and cjson.decode(person)[1] or {}) do
        if id == ARGV[n] then
            events[m] = own_events
        else
            local linked_revision, _, linked_events = read(id)
            revision = math.min(revision, linked_revision)
            events[m] = linked_events
        end
    end
    people[n - 1] = string.format('[%d,%s,[%s]]', revision, person or 'null', table.concat(events, ','))
end
return '[' .. table.concat(people, ',') .. ']'
"""

# KEYS: for each id, its copy's key and its feedback's. ARGV: the revision, 'linked' or '', and then for each id its
# person, its events, and the result of `_size_if_within`.
# A copy that was read before a link must not land on one that was written after it.
_STORE_COPIES = f"""
for n = 1, #KEYS / 2 do
    local key, feedback_key = KEYS[2 * n - 1], KEYS[2 * n]
    local person, events, feedback_size = ARGV[3 * n], ARGV[3 * n + 1], tonumber(ARGV[3 * n + 2])
    local held = redis.call('HMGET', key, 'revision', 'person')
    if ARGV[2] == 'linked' or tonumber(held[1] or -1) < tonumber(ARGV[1]) or held[2] == person then
        redis.call('DEL', key)
        redis.call('HSET', key, 'revision', ARGV[1], 'person', person, 'events', events)
        if feedback_size > 0 and redis.call('ZCARD', feedback_key) == feedback_size then
            redis.call('HSET', key, 'has_feedback_until', redis.call('ZRANGE', feedback_key, -1, -1, 'WITHSCORES')[2])
        end
        redis.call('EXPIRE', key, {COPY_SECONDS})
    end
end
"""

# KEYS: for each id, its copy's key and its feedback's. ARGV: for each id, a JSON array in which timestamps and events
# alternate, the oldest first.
_ADD_FEEDBACK = f"""
for n = 1, #KEYS / 2 do
    local copy_key, key = KEYS[2 * n - 1], KEYS[2 * n]
    local members = cjson.decode(ARGV[n])
    local has_feedback_until = redis.call('HGET', copy_key, 'has_feedback_until')
    if has_feedback_until and tonumber(members[1]) <= tonumber(has_feedback_until) then
        redis.call('HDEL', copy_key, 'has_feedback_until')
    end
    redis.call('ZADD', key, 'NX', unpack(members))
    redis.call('ZREMRANGEBYRANK', key, 0, -{HISTORY_LENGTH + 1})
    redis.call('EXPIRE', key, {FEEDBACK_SECONDS})
end
"""


class CachedPerson(NamedTuple):
    """What Redis has of the person who has one id.

    A copy is what the database held of an id when it was last read, and feedback is the latest events that were sent
    through the API. An event may be in both, but feedback that the copy is known to have is left out.
    """

    person: Person | None  # None if the id has no copy
    feedback: Sequence[Sequence[Any]]  # for each of the person's ids, events as `HistoryEvent`'s fields, oldest first
    copies: Sequence[Sequence[Any]]  # for each of the person's ids, the database's events likewise, in no order
    imports_revision: int  # at which the oldest of the copies was read; STALE_REVISION if one is missing


class HistoryCache:
    """People and their latest events in Redis. Each call is quick, or raises UnavailableError.

    When Redis misses a change, this worker remembers which keys are now outdated, and deletes them once Redis is back.
    """

    def __init__(self, url: str, request_timeout: float, namespace: str) -> None:
        """Use the Redis at `url`, under the database's `namespace`. `request_timeout` is BUTFOR_PATIENCE in seconds."""
        self._redis = GuardedRedis(url, TIMEOUT_SHARE * request_timeout)
        self._prefix = f"butfor:{namespace}"
        self._write_marker, self._outdated_marker = marker_keys(self._prefix)
        self._outdated_keys: set[str] = set()

    @property
    def needs_repair(self) -> bool:
        """Whether a write from this worker failed to reach Redis, so that Redis may still hold outdated keys."""
        return bool(self._outdated_keys)

    async def read(self, ids: Sequence[str]) -> list[CachedPerson]:
        """Return what Redis has of each id's person, in the order of `ids`."""
        await self._repair()
        markers = self._write_marker, self._outdated_marker
        reply = await self._redis.call("EVAL", _READ_PEOPLE, len(markers), *markers, self._prefix, *ids)
        people = []
        for revision, person_fields, events_by_id in orjson.loads(reply):
            person = _decode_person(*person_fields) if person_fields else None
            feedback = [own_feedback for own_feedback, _ in events_by_id]
            copies = [copy for _, copy in events_by_id]
            people.append(CachedPerson(person, feedback, copies, imports_revision=revision))
        return people

    async def store_copies(
        self,
        people: Iterable[StoredPerson],
        imports_revision: int,
        *,
        linked: bool = False,
        feedback: Mapping[str, Sequence[Any]] = MappingProxyType({}),
    ) -> None:
        """Cache these people's ids, enrolments and events as read from the database, under each of their ids.

        `imports_revision` is the revision of the last import of a log when they were read. An entry already in Redis
        that names a different person and has no older revision is left alone, unless `linked` says that these people's
        ids were linked just now. `feedback` is what `read` has just given for some of their ids, if anything.
        """
        ids = []
        values: list[bytes | str | int] = []
        for stored in people:
            person_json = _encode_person(stored.person)
            for id_, events_json in zip(stored.person.ids, stored.events, strict=True):
                ids.append(id_)
                values += person_json, events_json, _size_if_within(feedback.get(id_, ()), events_json)
        keys = self._both_keys(ids)
        mode = "linked" if linked else ""
        with self._outdated_if_missed(map(self._copy_key, ids if linked else ())):
            await self._redis.call("EVAL", _STORE_COPIES, len(keys), *keys, imports_revision, mode, *values)

    async def add_feedback(self, events: Iterable[tuple[str, HistoryEvent]]) -> None:
        """Add events, each given with its user's id, to those users' events in Redis, which keeps the newest."""
        members_by_id: dict[str, list[str]] = defaultdict(list)  # a timestamp and an event in turn, as ZADD takes them
        for user_id, event in sorted(events, key=lambda pair: pair[1].timestamp):
            members_by_id[user_id] += str(event.timestamp), to_json(tuple(event))
        keys = self._both_keys(members_by_id)
        newest_members = [orjson.dumps(members[-2 * HISTORY_LENGTH :]) for members in members_by_id.values()]
        with self._outdated_if_missed(map(self._copy_key, members_by_id)):
            await self._redis.call("EVAL", _ADD_FEEDBACK, len(keys), *keys, *newest_members)

    async def delete(self, ids: Collection[str], *, feedback_too: bool = False) -> None:
        """Delete what Redis has cached from the database for these ids, trying even if Redis has just failed.

        With `feedback_too`, the latest events that `add_feedback` stored for them are deleted as well.
        """
        keys = [self._copy_key(id_) for id_ in ids]
        if feedback_too:
            keys += [self._feedback_key(id_) for id_ in ids]
        with self._outdated_if_missed(keys):
            await self._redis.call("DEL", *keys, *self._outdated_keys, insist=True)

    async def cached_ids(self) -> AsyncIterator[set[str]]:
        """Yield every id that has a key, a few at a time. An id may come twice."""
        pattern = f"{self._prefix}/*:*"
        cursor = 0
        while True:
            cursor, keys = await self._redis.call("SCAN", cursor, "MATCH", pattern, "COUNT", KEYS_AT_ONCE, insist=True)
            yield {key.decode().removeprefix(self._prefix).partition(":")[2] for key in keys}
            if not int(cursor):
                return

    async def try_to_repair(self) -> None:
        """Delete the keys whose changes Redis missed, and do nothing if Redis is still not answering.

        `read` does this too, but while this worker gets no requests, the other workers would go on reading the outdated
        keys.
        """
        with suppress(UnavailableError):
            await self._repair()

    async def aclose(self) -> None:
        """Close the connections to Redis."""
        await self._redis.aclose()

    async def _repair(self) -> None:
        """Delete the outdated keys. If there were too many to remember, mark every copy as outdated too."""
        if not self._outdated_keys:
            return
        keys = set(self._outdated_keys)
        if len(keys) == MOST_OUTDATED:
            await self._redis.call("SET", self._outdated_marker, 1, "EX", COPY_SECONDS)
        await self._redis.call("DEL", *keys)
        self._outdated_keys -= keys

    @contextmanager
    def _outdated_if_missed(self, keys: Iterable[str]) -> Iterator[None]:
        """Remember these keys as outdated if the block fails to reach Redis."""
        try:
            yield
        except UnavailableError:
            room = MOST_OUTDATED - len(self._outdated_keys)
            self._outdated_keys.update(islice(set(keys) - self._outdated_keys, room))
            raise

    def _both_keys(self, ids: Iterable[str]) -> list[str]:
        """Return the key of each id's copy, each followed by that of its feedback."""
        return [key for id_ in ids for key in (self._copy_key(id_), self._feedback_key(id_))]

    def _copy_key(self, id_: str) -> str:
        return f"{self._prefix}/stored:{id_}"

    def _feedback_key(self, id_: str) -> str:
        return f"{self._prefix}/feedback:{id_}"


def _size_if_within(feedback: Sequence[Any], events_json: str) -> int:
    """Return the number of an id's feedback events in Redis, if the database's `events_json` has all of them.

    Feedback that is at its limit of HISTORY_LENGTH does not count, since its size would not show a new event.

    Otherwise return 0. Redis compares this with the feedback's size then, to see that none has come in between.
    """
    if not 0 < len(feedback) < HISTORY_LENGTH:
        return 0
    return len(feedback) if set(parse_events(events_json)).issuperset(map(tuple, feedback)) else 0


def _encode_person(person: Person) -> bytes:
    return orjson.dumps((person.ids, person.asked_at, dict(person.enrolments)))


def _decode_person(ids: list[str], asked_at: list[int], enrolments: dict[str, Any]) -> Person:
    return Person(ids, asked_at, {experiment: tuple(enrolment) for experiment, enrolment in enrolments.items()})
