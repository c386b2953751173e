"""Impressions with their rewards, whether imported or served here.

A served impression's reward is derived on reading, so events may come late, twice or out of order.
"""

from collections.abc import Iterator
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, Connection, Select, select, true

from butfor.settings import RewardRule
from butfor.storage.batches import visible
from butfor.storage.frames import read_frame, read_frames
from butfor.storage.log import counted_events
from butfor.storage.schema import events, imported_impressions, recommendations

COLUMNS = (
    *("recommendation_id", "timestamp", "user_id", "item_id", "position", "propensity"),
    *("explored", "source", "placement", "arm", "model_version", "reward"),
)
_ITEMS = pl.Struct({"item_id": pl.List(pl.String), "propensity": pl.List(pl.Float64), "explored": pl.List(pl.Boolean)})
_CHUNK = 20_000  # recommendations


def imported(*columns: str) -> Select[Any]:
    table = imported_impressions
    return select(*table.c[columns]).where(visible(table)).order_by(*table.primary_key)


def served(
    connection: Connection, rule: RewardRule, as_of: int, *where: ColumnElement[bool], extra: tuple[str, ...] = ()
) -> Iterator[pl.DataFrame]:
    """The impressions of these recommendations, oldest first, with COLUMNS, `ranker`, `pooled`
    and the `extra` columns of their table. `reward` is null while the window is open."""
    table = recommendations
    names = ("recommendation_id", "timestamp", "user_id", "placement", "arm", "model_version")
    query = select(*table.c[(*names, "ranker", "pooled", "eligible", "items", *extra)])
    query = query.where(*where, rendered(rule)).order_by(*table.c["timestamp", names[0]])
    for lists in read_frames(connection, query, _CHUNK):
        first, last = lists["timestamp"][0], lists["timestamp"][-1]
        nearby = _events_near(connection, rule, first, last)
        yield attribute(unroll(lists), nearby, rule.window, as_of)


def rendered(rule: RewardRule) -> ColumnElement[bool]:
    """Whether a recommendation counts as having reached the screen."""
    named = events.c.recommendation_id == recommendations.c.recommendation_id
    confirmed = select(1).where(named, events.c.type == "rendered", visible(events)).exists()
    return confirmed if rule.require_rendered else true()


def _events_near(connection: Connection, rule: RewardRule, first: int, last: int) -> pl.DataFrame:
    """The events that could reward a recommendation made between two instants."""
    between = recommendations.c.timestamp.between(first, last)
    lists = select(*recommendations.c["recommendation_id", "user_id"]).where(between).subquery()
    query = select(*events.c["recommendation_id", "user_id", "item_id", "timestamp"])
    query = query.where(counted_events(rule.events))
    named = events.c.recommendation_id.in_(select(lists.c.recommendation_id))
    unnamed = (
        events.c.recommendation_id.is_(None)
        & events.c.user_id.in_(select(lists.c.user_id))
        & events.c.timestamp.between(first, last + rule.window)
    )
    return pl.concat(read_frame(connection, query.where(each)) for each in (named, unnamed))


def unroll(lists: pl.DataFrame) -> pl.DataFrame:
    """From a row for each recommendation to a row for each impression."""
    uniform = pl.col("explored") & (pl.col("eligible") >= 2 * pl.col("k"))
    return (
        lists.with_columns(pl.col("items").str.json_decode(_ITEMS))
        .unnest("items")
        .with_columns(k=pl.col("item_id").list.len())
        .filter(pl.col("k") > 0)
        .with_columns(position=pl.int_ranges(1, pl.col("k") + 1))
        .explode("item_id", "propensity", "explored", "position")
        .with_columns(source=pl.when(uniform).then(pl.lit("uniform")).otherwise(pl.lit("control")))
    )


def attribute(shown: pl.DataFrame, nearby: pl.DataFrame, window: int, as_of: int) -> pl.DataFrame:
    """Add `reward` to impressions in time order.

    An event that names a recommendation rewards its item there, even if a browser's slow clock
    dates it a little earlier. One that names none rewards every impression whose window holds it:
    crediting only the last would split the credit of ranked items, which recur, and not of explored
    ones.
    """
    named = nearby.group_by("recommendation_id", "item_id").agg(named_at=pl.min("timestamp"))
    unnamed = nearby.filter(pl.col("recommendation_id").is_null())
    closes = pl.col("timestamp") + window
    rewarded = (pl.min_horizontal("named_at", "next_at") <= closes).fill_null(False)
    return (
        with_next_event(shown, unnamed)
        .join(named, on=["recommendation_id", "item_id"], how="left", maintain_order="left")
        .with_columns(reward=pl.when(closes <= as_of).then(rewarded.cast(pl.Int64)))
        .drop("named_at", "next_at")
    )


def with_next_event(rows: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    """Add `next_at` to rows in time order: when the user next had an event on the item."""
    later = candidates.select("user_id", "item_id", next_at="timestamp").sort("next_at")
    return rows.join_asof(
        later,
        left_on="timestamp",
        right_on="next_at",
        by=["user_id", "item_id"],
        strategy="forward",
        check_sortedness=False,
    )
