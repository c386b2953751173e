"""The sales that other tools credit to recommendations: those that follow a click on one, caused by it or not."""

from collections.abc import Collection, Sequence
from typing import Any

import polars as pl
from sqlalchemy import CTE, ColumnElement, CompoundSelect, Connection, cast, func, select, union, union_all
from sqlalchemy.dialects.postgresql import JSONB

from butfor.log.cohorts import at_placements
from butfor.log.reader import LogReader
from butfor.log.views import dated, events, links, of_types, recommendations
from butfor.settings import RewardRule


def read_attributed(
    log: LogReader, goal_events: Sequence[str], rule: RewardRule, since: int, placements: Collection[str]
) -> pl.Series:
    """Hashes of the ids of the goal events that came within one window of the person's click on their item in a list.

    A click is on the list that it names, or else on any that had shown them the item within the window before it.
    """
    lists = select(*recommendations.c["recommendation_id", "user_id", "timestamp", "items"])
    lists = lists.where(recommendations.c.timestamp >= since, at_placements(placements))
    if not log.execute(select(lists.exists())).scalar():
        return pl.Series(dtype=pl.UInt64)

    recent = dated(since, log.until)
    buyer = func.coalesce(links.c.person_id, events.c.user_id).label("person_id")
    sales = select(*events.c["event_id", "item_id", "timestamp"], buyer).where(of_types(goal_events), recent)
    sold = _under_each_id(sales.outerjoin(links, links.c.anonymous_id == events.c.user_id).cte()).subquery()
    click_types = {"click", *rule.events} - set(goal_events)  # a shop may call a click by another name
    clicks = select(*events.c["user_id", "item_id", "timestamp", "sent_time", "recommendation_id"])
    click = clicks.where(of_types(sorted(click_types)), recent).subquery()
    clicked = (
        select(*sold.c["event_id", "item_id", "person_id"], *click.c["timestamp", "recommendation_id"])
        .join(click, (click.c.user_id == sold.c.user_id) & (click.c.item_id == sold.c.item_id))
        .where(click.c.sent_time >= sold.c.timestamp - rule.window)
        .where(click.c.timestamp.between(sold.c.timestamp - rule.window, sold.c.timestamp))
        .cte()
    )

    shown, unnamed = lists.subquery(), _under_each_id(clicked, clicked.c.recommendation_id.is_(None)).subquery()
    by_name = select(clicked.c.event_id).join(shown, shown.c.recommendation_id == clicked.c.recommendation_id)
    by_time = select(unnamed.c.event_id).join(shown, shown.c.user_id == unnamed.c.user_id)
    by_time = by_time.where(shown.c.timestamp.between(unnamed.c.timestamp - rule.window, unnamed.c.timestamp))
    query = union(
        by_name.where(_holds(log.connection, shown.c["items"], clicked.c.item_id)),
        by_time.where(_holds(log.connection, shown.c["items"], unnamed.c.item_id)),
    )
    with log.without_nested_loops():
        return log.frame(query)["event_id"].hash()


def _under_each_id(rows: CTE, *where: ColumnElement[bool]) -> CompoundSelect[Any]:
    """Rows that have a `person_id`, once with each of that person's ids as `user_id`."""
    own = select(rows, rows.c.person_id.label("user_id"))
    linked = select(rows, links.c.anonymous_id).join(links, links.c.person_id == rows.c.person_id)
    return union_all(own.where(*where), linked.where(*where))


def _holds(connection: Connection, items: ColumnElement[str], item_id: ColumnElement[str]) -> ColumnElement[bool]:
    if connection.dialect.name == "postgresql":
        return func.jsonb_exists(cast(items, JSONB).op("->")("item_id"), item_id)
    members = func.json_each(items, "$.item_id").table_valued("value")
    return select(1).select_from(members).where(members.c.value == item_id).correlate_except(members).exists()
