"""The sales that other tools credit to recommendations: those that follow a click on one, caused by it or not.

The queries only narrow the rows down. Matching them by time is left to as-of joins, so that a till or a crawler with
thousands of lists, clicks and sales costs no more than as many people.
"""

from collections.abc import Collection, Sequence
from typing import Literal

import polars as pl
from sqlalchemy import Text, cast, select

from butfor.database.frames import AnySelect
from butfor.database.rows import among
from butfor.log.reader import LogReader
from butfor.log.views import attribution_window, dated, events, of_types, recommendations
from butfor.settings import RewardRule

_CLICKS_AT_ONCE = 50_000


def read_attributed(
    log: LogReader, sales: pl.DataFrame, goals: Sequence[str], rule: RewardRule, since: int, placements: Collection[str]
) -> pl.Series:
    """Return whether each sale came within one attribution window of its person's click on its item in a list.

    The sales have `user_id`, `item_id`, `timestamp` and `value`, and a refund is never attributed. Only lists from
    `since` on count, at these `placements` if any are given. A click is an event of the type `click` or of a reward
    type, unless that type is among the `goals`. A click is on the list that it names, or else on any list that had
    shown the person the item within the window before the click. The `rule` gives the reward types, and the window of
    lists that have none of their own.
    """
    lists = select(*recommendations.c["recommendation_id", "user_id", "timestamp", "items"])
    lists = lists.where(recommendations.c.timestamp >= since)
    if placements:
        lists = lists.where(recommendations.c.placement.in_(placements))
    own_windows = log.scan(lists.with_only_columns(recommendations.c.attribution_window)).totals().to_series()
    windows = own_windows.fill_null(rule.window).unique().to_list()
    attributed = pl.repeat(False, sales.height, eager=True)
    if not windows:
        return attributed

    sold = log.as_people(sales.select("user_id", "item_id", "timestamp"))
    is_purchase = sales["value"] >= 0
    click_types = sorted({"click", *rule.events} - set(goals))
    all_clicks = _read_buyers_clicks(log, sold.filter(pl.col("timestamp") >= since), click_types, since=since)
    for window in windows:
        clicks = all_clicks.filter(_has_match(all_clicks, sold.filter(is_purchase), window, side="forward"))
        lists_with_window = lists.where(attribution_window(rule.window) == window)
        on_lists = [clicks.clear()]
        for chunk in clicks.iter_slices(_CLICKS_AT_ONCE):
            on_lists.append(_clicks_on_lists(log, chunk, lists_with_window, window=window))
        attributed |= _has_match(sold, pl.concat(on_lists), window, side="backward")
    return attributed & is_purchase.fill_null(False)


def _read_buyers_clicks(log: LogReader, sold: pl.DataFrame, types: Sequence[str], *, since: int) -> pl.DataFrame:
    """Return resolved events of these types, among them at least each buyer's on the items that they bought."""
    sold_by_id = sold.join(_all_ids(log, sold), on="user_id")
    if log.aliases.is_empty():
        key = events.c.user_id + events.c.item_id
        wanted_keys = sold_by_id.select(pl.concat_str("any_id", "item_id")).to_series()
    else:  # a click and a sale may name the item differently
        key = events.c.user_id
        wanted_keys = sold_by_id["any_id"]
    is_wanted = among(log.connection, key, wanted_keys.drop_nulls().to_list())
    clicks = select(*events.c["user_id", "item_id", "timestamp", "recommendation_id"])
    clicks = clicks.where(of_types(types), dated(since, log.until), is_wanted)
    return pl.concat(map(log.resolved, log.scan(clicks).chunks()))


def _clicks_on_lists(log: LogReader, clicks: pl.DataFrame, lists: AnySelect, *, window: int) -> pl.DataFrame:
    """Return those of the clicks that were on one of the query's lists, which all have this attribution window."""
    view = recommendations
    names_a_list = pl.col("recommendation_id").is_not_null()
    named = clicks.filter(names_a_list)
    unnamed = clicks.filter(~names_a_list)

    is_named = among(log.connection, view.c.recommendation_id, named["recommendation_id"].to_list())
    shown_in_named = _read_impressions(log, lists.where(is_named), clicks["item_id"])

    # Time is cut into stretches of one window. A click's list is in the click's own stretch, or in the one before.
    ids = _all_ids(log, unnamed)
    clicks_by_id = unnamed.join(ids, on="user_id")
    stretch = pl.col("timestamp") // window
    wanted_keys = pl.concat(clicks_by_id.select(pl.concat_str("any_id", stretch - back)).to_series() for back in (0, 1))
    is_of_clicker = among(log.connection, view.c.user_id, ids["any_id"].to_list())
    is_in_time = among(log.connection, view.c.user_id + cast(view.c.timestamp // window, Text), wanted_keys.to_list())
    shown_before = log.as_people(_read_impressions(log, lists.where(is_of_clicker, is_in_time), clicks["item_id"]))

    on_named_list = named.join(shown_in_named, on=["recommendation_id", "item_id"], how="semi")
    after_a_list = unnamed.filter(_has_match(unnamed, shown_before, window, side="backward"))
    return pl.concat([on_named_list, after_a_list])


def _read_impressions(log: LogReader, lists: AnySelect, item_ids: pl.Series) -> pl.DataFrame:
    """Return a row for each time that one of the query's lists showed one of these items."""
    is_wanted = pl.col("item_id").is_in(item_ids.implode())
    parts = []
    for frame in log.scan(lists).chunks():
        shown = frame.with_columns(item_id=pl.col("items").struct["item_id"]).drop("items").explode("item_id")
        parts.append(log.as_items(shown).filter(is_wanted))
    return pl.concat(parts)


def _all_ids(log: LogReader, rows: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each id of each person in these rows: their own id as `user_id`, and `any_id`."""
    ids = log.ids_of(rows["user_id"]).to_frame("user_id")
    return log.as_people(ids).select("user_id", any_id="sent_id")


def _has_match(
    rows: pl.DataFrame, others: pl.DataFrame, window: int, *, side: Literal["backward", "forward"]
) -> pl.Series:
    """Return whether each row has one of the others, of its person and item, within a window before or after it."""
    pair = ["user_id", "item_id"]
    others = others.select(*pair, other_at="timestamp").join(rows.select(pair), on=pair, how="semi")
    candidates = rows.select(*pair, "timestamp").with_row_index().join(others, on=pair, how="semi")
    nearest = candidates.sort("timestamp").join_asof(
        others.sort("other_at"),
        left_on="timestamp",
        right_on="other_at",
        by=pair,
        strategy=side,
        tolerance=window,
        check_sortedness=False,
    )
    matched_places = nearest.drop_nulls("other_at")["index"].sort()
    return pl.repeat(False, rows.height, eager=True).scatter(matched_places, True)
