"""What `exclude_seen` and `only_seen` look up, with a bound on the work for any one person."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import orjson
from sqlalchemy import Connection

from butfor.database.rows import look_up, to_json
from butfor.log.event import is_of
from butfor.log.history import FEW_LINKS
from butfor.log.views import PUBLISHED, newest_events, spellings

SHALLOW, DEEP = 500, 10_000  # of an id's latest events: for all of a batch at once, and for one who has more
MOST_SEEN = 2000  # items, as each is logged with the request


def _statement(dialect: str, members: str, depth: str, pairs: str) -> str:
    """A row for each id: the id, its pairs, and whether it has more events."""
    latest, one_more = (newest_events(dialect, "asking.value", most) for most in (depth, f"{depth} + 1"))
    wanted = f"item_id IS NOT NULL AND lower(type) IN (SELECT value FROM {members.format('types')}) AND {PUBLISHED}"
    return f"""
        SELECT value, (SELECT {pairs} FROM ({latest}) latest WHERE {wanted}),
               (SELECT 1 FROM ({one_more}) latest LIMIT 1 OFFSET {depth})
        FROM {members.format("ids")} asking"""


_TRAILS = {
    "sqlite": _statement("sqlite", "json_each(:{})", ":depth", "json_group_array(json_array(type, item_id))"),
    "postgresql": _statement(
        "postgresql",
        "json_array_elements_text(%({})s::json)",
        "%(depth)s::integer",
        "json_agg(json_build_array(type, item_id))::text",
    ),
}


class SeenTrail(NamedTuple):
    """The (type, item) pairs of one id's events, newest first; and whether it has no events beyond those looked at."""

    pairs: Sequence[tuple[str, str]]
    is_whole: bool


class SeenItems(NamedTuple):
    """A person's items, and whether those are all."""

    items: Sequence[str] = ()
    is_whole: bool = True


def read_trails(
    connection: Connection, ids: Collection[str], types: Collection[str], depth: int
) -> dict[str, SeenTrail]:
    """For each id, the events of these types among its `depth` latest, imported ones too."""
    asked = {"ids": to_json(list(ids)), "types": to_json(spellings(types)), "depth": depth}
    rows = look_up(connection, _TRAILS, asked)
    return {
        id_: SeenTrail(list(dict.fromkeys(map(tuple, orjson.loads(pairs or "[]")))), not has_more)
        for id_, pairs, has_more in rows
    }


def glance(connection: Connection, people: Collection[Sequence[str]], types: Collection[str]) -> dict[str, SeenTrail]:
    """A shallow look at all the ids of these people, and a shallower one where a person has many."""
    by_depth = defaultdict[int, set[str]](set)
    for ids in people:
        halvings = ((len(ids) - 1) // (FEW_LINKS + 1)).bit_length()  # so that a batch takes few queries
        by_depth[SHALLOW >> halvings].update(ids)
    return dict(chain.from_iterable(read_trails(connection, ids, types, n).items() for n, ids in by_depth.items()))


def to_deepen(people: Iterable[Sequence[str]], trails: Mapping[str, SeenTrail]) -> list[str]:
    """The ids that have more than a glance took in: of each person, their own and their latest few."""
    busy = ([id_ for id_ in (ids[0], *ids[:0:-1]) if not trails[id_].is_whole] for ids in people)
    return list(dict.fromkeys(id_ for theirs in busy for id_ in theirs[: FEW_LINKS + 1]))


def seen_in(
    trails: Mapping[str, SeenTrail], ids: Iterable[str], types: Collection[str], newer: Iterable[tuple[str, str]] = ()
) -> SeenItems:
    """The latest items on which a person with these ids had an event of these types. `newer` pairs count too."""
    theirs = [trails.get(id_, SeenTrail((), is_whole=False)) for id_ in ids]
    pairs = list(chain(newer, *(each.pairs for each in theirs)))
    wanted = {type_ for type_ in {type_ for type_, _ in pairs} if is_of(type_, types)}
    items = dict.fromkeys(item_id for type_, item_id in pairs if type_ in wanted)
    return SeenItems(
        sorted(islice(items, MOST_SEEN)), len(items) <= MOST_SEEN and all(each.is_whole for each in theirs)
    )
