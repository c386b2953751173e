"""Counts over the log, which each source makes without sending its rows."""

from collections import Counter
from collections.abc import Sequence

import polars as pl
from sqlalchemy import ColumnElement, case, func, select

from butfor.log.reader import LogReader
from butfor.log.views import dated, events, imported_impressions, of_types, recommendations
from butfor.settings import LONGEST_WINDOW
from butfor.times import DAY, NEVER


def count_events_by_item(log: LogReader, types: Sequence[str], since: int, before: int, most: int) -> Counter[str]:
    """Of events of these types that are dated in this period; for the `most` items with the highest counts."""
    # For the whole past a scan is several times faster than the index by time.
    period = events.c.timestamp < before if since == NEVER else dated(since, before - 1)
    return _by_item(log, events.c.item_id, of_types(types) & events.c.item_id.is_not(None) & period, most)


def count_duplicates_by_item(log: LogReader, types: Sequence[str], before: int) -> Counter[str]:
    """Of those events, the ones that repeat another origin's."""
    found = log.duplicates(of_types(types), events.c.item_id.is_not(None), columns=["item_id", "sent_time"])
    return Counter(dict(found.filter(found["sent_time"] < before).group_by("item_id").len().rows()))


def count_imported_rewards_by_item(log: LogReader, most: int) -> Counter[str]:
    """Of rewarded imported impressions; for the `most` items with the highest counts."""
    return _by_item(log, imported_impressions.c.item_id, imported_impressions.c.reward == 1, most)


def _by_item(log: LogReader, item_id: ColumnElement[str], where: ColumnElement[bool], most: int) -> Counter[str]:
    counts = log.totals(select(item_id, func.count().label("rows")).where(where))
    return Counter(dict(counts.top_k(most, by=["rows", "item_id"]).rows()))


def newest_event(log: LogReader) -> int | None:
    """The instant of the latest one."""
    sent = select(func.max(events.c.sent_time).label("newest")).where(events.c.sent_time <= log.until)
    newest: int | None = log.totals(sent).item()
    return newest


def count_events_by_day(log: LogReader, since: int) -> pl.DataFrame:
    """The `rows` of each `day` since 1970 and `type`, apart by whether they name an item, make a link or were imported,
    and by the `sign` of their value. Duplicates count."""
    kinds = (
        (events.c.timestamp // DAY).label("day"),
        events.c.type,
        events.c.item_id.is_not(None).label("names_item"),
        (func.coalesce(events.c.anonymous_id, events.c.user_id) != events.c.user_id).label("links"),
        events.c.batch_id.is_not(None).label("imported"),
        case((events.c.value < 0, -1), (events.c.value > 0, 1), else_=0).label("sign"),
    )
    return log.totals(select(*kinds, func.count().label("rows")).where(dated(since, log.until)))


def count_named_items(log: LogReader, since: int) -> pl.DataFrame:
    """The `rows` of events since then that name each `item_id`, as it was sent."""
    named = select(events.c.item_id, func.count().label("rows")).where(events.c.item_id.is_not(None))
    return log.totals(named.where(dated(since, log.until)))


def count_lists_by_day(log: LogReader, since: int) -> pl.DataFrame:
    """The `rows` of recommendations of each `day` since 1970 and `placement`."""
    made_at, placement = recommendations.c["timestamp", "placement"]
    return log.totals(
        select((made_at // DAY).label("day"), placement, func.count().label("rows")).where(made_at >= since)
    )


def count_without_propensity(log: LogReader) -> int:
    """Imported impressions whose file gave none."""
    return log.count(select(imported_impressions).where(imported_impressions.c.propensity.is_(None)))


def count_named_events(log: LogReader, since: int) -> tuple[int, int]:
    """How many events since then name a recommendation, and how many of those match none in the database."""
    match = select(1).where(recommendations.c.recommendation_id == events.c.recommendation_id)
    query = select(func.count(), func.count().filter(~match.exists()))
    query = query.where(events.c.recommendation_id.is_not(None), dated(since, log.until))
    named, unmatched = log.execute(query).one()
    return named, unmatched


def oldest_catalogue_revision(log: LogReader) -> int | None:
    """That any recommendation was made from."""
    revision: int | None = log.totals(select(func.min(recommendations.c.catalogue_revision).label("oldest"))).item()
    return revision


def has_grown(log: LogReader, since: int, window: int) -> bool:
    """Whether an event has arrived since then, or a recommendation's attribution window has closed."""
    made_at, own = recommendations.c["timestamp", "attribution_window"]
    closed = made_at.between(since - window, log.until - window) & own.is_(None)
    closed_later = (made_at >= since - LONGEST_WINDOW) & (made_at + own).between(since, log.until)
    arrived = select(events.c.received_at).where(events.c.received_at > since)
    return any(map(log.has_any, (select(made_at).where(closed), arrived, select(made_at).where(closed_later))))
