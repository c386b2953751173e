"""The log's tables as every reader must see them. A rule about which rows count belongs here.

Each view holds the rows that had happened by the parameter `until`, which a reader binds,
less those of imports that are unfinished or taken back. A row that is dated ahead, by a fast clock,
had happened when it arrived.
"""

from collections.abc import Sequence

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    FromClause,
    Subquery,
    Table,
    bindparam,
    func,
    select,
    true,
)

from butfor.database.changesets import HIDDEN
from butfor.database.schema import changesets
from butfor.log import tables
from butfor.settings import RewardRule

UNTIL = bindparam("until", type_=BigInteger)


def _visible(table: Table) -> ColumnElement[bool]:
    return func.coalesce(table.c.batch_id, 0).not_in(select(changesets.c.id).where(HIDDEN))


def imported_since(view: FromClause, instant: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Whether a row came in an import that finished after this instant."""
    return view.c.batch_id.in_(select(changesets.c.id).where(changesets.c.published_at > instant))


def _events(table: Table) -> Subquery:
    happened = (table.c.timestamp <= UNTIL) | (table.c.received_at <= UNTIL)
    return select(table).where(happened, _visible(table)).subquery()


def _imported_impressions(table: Table) -> Subquery:
    happened = table.c.timestamp.is_(None) | (table.c.timestamp <= UNTIL) | ~imported_since(table, UNTIL)
    return select(table).where(happened, _visible(table)).subquery()


def _recommendations(table: Table) -> Subquery:
    return select(table, table.c.pooled.label("within_candidates")).where(table.c.timestamp <= UNTIL).subquery()


events = _events(tables.events)
imported_impressions = _imported_impressions(tables.imported_impressions)
recommendations = _recommendations(tables.recommendations)
enrolments = select(tables.enrolments).where(tables.enrolments.c.enrolled_at <= UNTIL).subquery()


def of_types(types: Sequence[str]) -> ColumnElement[bool]:
    """Events of these types, less the refunds."""
    return events.c.type.in_(types) & (func.coalesce(events.c.value, 0) >= 0)


def rendered(rule: RewardRule) -> ColumnElement[bool]:
    """Whether a recommendation counts as having reached the screen."""
    named = events.c.recommendation_id == recommendations.c.recommendation_id
    return select(1).where(named, events.c.type == "rendered").exists() if rule.require_rendered else true()
