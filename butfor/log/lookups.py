"""What the service looks up in the log while a caller waits, in one query for a whole batch of people."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, func, null, select

from butfor.database.changesets import UNDONE
from butfor.database.rows import Row, among, look_up, to_json
from butfor.database.schema import changesets
from butfor.errors import NotFoundError
from butfor.log.bound import BoundConnection
from butfor.log.event import HistoryEvent
from butfor.log.history import FEW_LINKS, HISTORY_DEPTH, HISTORY_LENGTH, LASTING, HistoryTypes
from butfor.log.people_sql import PEOPLE, SHARES
from butfor.log.person import Person
from butfor.log.tables import IMPORTED
from butfor.log.views import archived_events, events, links, recommendations, spellings


class StoredPerson(NamedTuple):
    """What the database has of a person."""

    person: Person
    events: Sequence[str]  # for each of their ids, those that a history is made of, as JSON for `parse_events`


def read_people(connection: Connection, asking: Sequence[tuple[str, int]], types: HistoryTypes) -> list[StoredPerson]:
    """For each id and instant, the person whose id it was then known to be."""
    asked = {"asking": to_json(asking), "types": to_json(spellings(types.lasting))}
    people = []
    for place, theirs in groupby(_rows_of_people(connection, asked), itemgetter(0)):
        _, ids, asked_at, enrolled, events, _ = zip(*theirs, strict=True)
        if None in events:
            unread = [id_ for id_, each in zip(ids, events, strict=True) if each is None]
            share = min(FEW_LINKS / len(unread), 1)
            bounds = {"most": HISTORY_LENGTH, "depth": HISTORY_DEPTH, "lasting": LASTING}
            theirs_alone = {"ids": to_json(unread), "until": asking[place][1], "types": asked["types"]}
            found = dict(look_up(connection, SHARES, theirs_alone | {n: int(v * share) for n, v in bounds.items()}))
            events = tuple(each or found[id_] for id_, each in zip(ids, events, strict=True))
        people.append(_stored(ids, asked_at, enrolled, events))
    return people


def _rows_of_people(connection: Connection, asked: Row) -> list[Any]:
    """A connection asks the quicker question until its answer tells of an archive."""
    if not connection.info.get("has_archive"):
        rows = look_up(connection, PEOPLE[False], asked)
        if not (rows and rows[0][-1]):
            return rows
        connection.info["has_archive"] = True
    return look_up(connection, PEOPLE[True], asked)


def _stored(
    ids: Sequence[str], asked_at: Sequence[int], enrolled: Sequence[str], events: Sequence[str]
) -> StoredPerson:
    if not any(enrolled):
        return StoredPerson(Person(ids, asked_at), events)
    enrolments = (
        (name, (at, id_, arm))
        for id_, theirs in zip(ids, enrolled, strict=True)
        for name, at, arm in orjson.loads(theirs or "[]")
    )
    return StoredPerson(Person(ids, asked_at, dict(sorted(enrolments, reverse=True))), events)


def parse_events(events_json: str | bytes) -> Iterator[HistoryEvent]:
    """From a JSON array that has each event as an array."""
    return map(HistoryEvent._make, orjson.loads(events_json))


def read_imports_revision(connection: Connection, since: int = 0) -> int:
    """The revision at which a log was last imported or taken back, or `since` if that is later."""
    of_logs = changesets.c.kind.in_([*IMPORTED, "links", UNDONE]) & (changesets.c.revision > since)
    return int(connection.scalar(select(func.max(changesets.c.revision)).where(of_logs)) or since)


def read_recommendation(log: BoundConnection, recommendation_id: str) -> Row:
    """One recommendation's row."""
    query = select(recommendations).where(recommendations.c.recommendation_id == recommendation_id)
    if (row := log.execute(query).mappings().first()) is None:
        raise NotFoundError(f"there is no recommendation {recommendation_id}, unless it is archived")
    return dict(row)


def read_campaign(log: BoundConnection, campaign: str, user_ids: Sequence[str]) -> dict[str, Row]:
    """The row that each of these ids has in a campaign, for those that have one."""
    theirs = among(log.connection, recommendations.c.user_id, user_ids)
    rows = log.execute(select(recommendations).where(theirs, recommendations.c.campaign == campaign)).mappings()
    return {row["user_id"]: dict(row) for row in rows}


def read_activity(log: BoundConnection, ids: Sequence[str], most: int) -> tuple[list[Row], list[Row]]:
    """The links of the person who has these ids, oldest first; and their latest events of any kind, newest first."""
    of_links = select(*links.c["anonymous_id", "user_id", "timestamp"]).where(links.c.anonymous_id.in_(ids))
    linked, done = list[Row](map(dict, log.execute(of_links.order_by(links.c.timestamp)).mappings())), list[Row]()
    for view in events, archived_events:
        named = view.c.get("recommendation_id", null()).label("recommendation_id")
        latest = select(*view.c["event_id", "timestamp", "user_id", "type", "item_id", "value", "order_id"], named)
        latest = latest.where(view.c.user_id.in_(ids)).order_by(view.c.sent_time.desc()).limit(most)
        done += map(dict, log.execute(latest).mappings())
    return linked, sorted(done, key=itemgetter("timestamp"), reverse=True)[:most]


def has_been_served(log: BoundConnection, user_id: str) -> bool:
    """Whether this id has a recommendation."""
    return bool(log.execute(select(select(1).where(recommendations.c.user_id == user_id).exists())).scalar())
