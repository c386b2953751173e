"""The sales that other tools credit to recommendations: those that follow a click on one, caused by it or not.

The sources only narrow the rows down. Matching them by time is left to as-of joins, so that a till or a crawler with
thousands of lists, clicks and sales costs no more than as many people.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import polars as pl
from sqlalchemy import ColumnElement, Select, Text, cast, select

from butfor.database.rows import among
from butfor.log.reader import LogReader
from butfor.log.views import dated, events, of_types, recommendations
from butfor.log.views import window as window_of
from butfor.settings import RewardRule

_CLICKS_AT_ONCE = 50_000
_ITEM_IDS = pl.col("items").struct["item_id"]


def read_attributed(
    log: LogReader, sales: pl.DataFrame, goals: Sequence[str], rule: RewardRule, since: int, placements: Collection[str]
) -> pl.Series:
    """Whether each of these sales came within one window of its person's click on its item in a list since then.

    A click is on the list that it names, or else on any that had shown them the item within the window before it.
    """
    lists = select(*recommendations.c["recommendation_id", "user_id", "timestamp", "items"])
    lists = lists.where(recommendations.c.timestamp >= since)
    if placements:
        lists = lists.where(recommendations.c.placement.in_(placements))
    attributed = pl.repeat(False, sales.height, eager=True)
    own_windows = log.totals(lists.with_only_columns(recommendations.c.attribution_window)).to_series()
    if not (windows := own_windows.fill_null(rule.window).unique().to_list()):
        return attributed

    sold = log.as_people(sales.select("user_id", "item_id", "timestamp"))
    all_clicks = _clicks_on(
        log, sold.filter(pl.col("timestamp") >= since), sorted({"click", *rule.events} - set(goals)), since
    )
    for length in windows:
        clicks = all_clicks.filter(_is_near(all_clicks, sold.filter(sales["value"] >= 0), length, "forward"))
        theirs = lists.where(window_of(rule.window) == length)
        on_lists = [_on_lists(log, theirs, chunk, length) for chunk in clicks.iter_slices(_CLICKS_AT_ONCE)]
        attributed |= _is_near(sold, pl.concat([clicks.clear(), *on_lists]), length)
    return attributed & (sales["value"] >= 0).fill_null(False)


def _clicks_on(log: LogReader, sold: pl.DataFrame, types: Sequence[str], since: int) -> pl.DataFrame:
    """At least those by each buyer on what they bought. A shop may call a click by any of these `types`."""
    ids = _askers(log, sold)
    key, keys = events.c.user_id + events.c.item_id, pl.concat_str("asker", "item_id")
    if not log.aliases.is_empty():  # a click and a sale may name the item differently
        key, keys = events.c.user_id, pl.col("asker")
    theirs = among(log.connection, key, sold.join(ids, on="user_id").select(keys).to_series().drop_nulls().to_list())
    clicks = select(*events.c["user_id", "item_id", "timestamp", "recommendation_id"])
    return pl.concat(map(log.resolved, log.frames(clicks.where(of_types(types), dated(since, log.until), theirs))))


def _on_lists(log: LogReader, lists: Select[str, str, int, str], clicks: pl.DataFrame, window: int) -> pl.DataFrame:
    """Those of these clicks that were on one of these lists."""

    def shown(*where: ColumnElement[bool]) -> pl.DataFrame:
        frames = (frame.with_columns(item_id=_ITEM_IDS).drop("items") for frame in log.frames(lists.where(*where)))
        wanted = pl.col("item_id").is_in(clicks["item_id"].implode())
        return pl.concat(log.as_items(frame.explode("item_id")).filter(wanted) for frame in frames)

    view, names_one = recommendations, pl.col("recommendation_id").is_not_null()
    named, unnamed = clicks.filter(names_one), clicks.filter(~names_one)
    by_name = shown(among(log.connection, view.c.recommendation_id, named["recommendation_id"].to_list()))

    # Only their lists of the same stretch of one window, or of the one before.
    ids = _askers(log, unnamed)
    theirs, stretch = unnamed.join(ids, on="user_id"), pl.col("timestamp") // window
    keys = pl.concat(theirs.select(pl.concat_str("asker", stretch - back)).to_series() for back in (0, 1))
    key = view.c.user_id + cast(view.c.timestamp // window, Text)
    by_time = shown(
        among(log.connection, view.c.user_id, ids["asker"].to_list()), among(log.connection, key, keys.to_list())
    )
    return pl.concat(
        [
            named.join(by_name, on=["recommendation_id", "item_id"], how="semi"),
            unnamed.filter(_is_near(unnamed, log.as_people(by_time), window)),
        ]
    )


def _askers(log: LogReader, rows: pl.DataFrame) -> pl.DataFrame:
    """For each person in these rows, their `user_id` with each of their ids as `asker`."""
    return log.as_people(log.ids_of(rows["user_id"]).to_frame("user_id")).select("user_id", asker="sent_id")


def _is_near(
    rows: pl.DataFrame, others: pl.DataFrame, window: int, side: Literal["backward", "forward"] = "backward"
) -> pl.Series:
    """Whether each row has one of the others, of its person and item, within a window before or after it."""
    pair = ["user_id", "item_id"]
    others = others.select(*pair, other_at="timestamp").join(rows.select(pair), on=pair, how="semi")
    candidates = rows.select(*pair, "timestamp").with_row_index().join(others, on=pair, how="semi")
    found = candidates.sort("timestamp").join_asof(
        others.sort("other_at"),
        left_on="timestamp",
        right_on="other_at",
        by=pair,
        strategy=side,
        tolerance=window,
        check_sortedness=False,
    )
    return pl.repeat(False, rows.height, eager=True).scatter(found.drop_nulls("other_at")["index"].sort(), True)
