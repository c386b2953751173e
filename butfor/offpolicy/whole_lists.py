"""Valuing a model version's lists whole, by all that people bought after them.

The items of a list compete, and take sales from items outside it, so what a list causes is no sum over impressions.
`butfor/statistics/whole_lists.py` has the estimator.

Lists with a uniform draw are left out. That draw is independent of the request, so the others are a fair sample, in
which each possible list has its logged chance divided by the sum of those chances.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from butfor.ids import UNKNOWN
from butfor.log.purchases import read_purchases, sums_within_windows, total_within_windows
from butfor.log.reader import LogReader
from butfor.model.manifest import Manifest
from butfor.offpolicy.replay import LOGGED_COLUMNS, ReplayedRequest, RequestReplay
from butfor.reports.offpolicy import ListUnit, WholeLists
from butfor.settings import RewardRule, Settings
from butfor.statistics.whole_lists import ListDraws, estimate_lists


class _LoggedDraw(NamedTuple):
    """The fields of a logged request's `items` that say which list it got, and which it could have got."""

    item_id: list[str]
    possible: list[list[str]] | None  # None if it could not have got a trial
    chances: list[float] | None


class _Comparison(NamedTuple):
    """How the target's list for one request stands to the logged ones. `ListDraws` describes the fields."""

    is_same: bool
    shows_target: bool
    shows_ranked: bool
    target_chance: float
    ranked_chance: float
    predicted_gain: float
    shown_worth: float
    expected_worth: float


def value_whole_lists(
    log: LogReader, replay: RequestReplay, settings: Settings, *, since: int = 0
) -> WholeLists | None:
    """Estimate what a version's lists would have earned beyond those that were ranked for the requests from `since` on.

    That is done for the requests that could have got a trial, and for those that the version would rank by an
    incremental objective. Return None if no such request has a closed attribution window.
    """
    manifest = replay.manifest
    parts = []
    for lists in _read_lists(log, settings.reward_rule, since):
        if not manifest.incremental:
            lists = lists.filter(pl.col("items").struct["possible"].is_not_null())  # no others need be replayed
        parts.append(_with_comparisons(lists, replay))
    requests = pl.concat(parts)
    if requests.is_empty():
        return None

    purchases = read_purchases(log, settings.goal_events, requests.select(pl.min("timestamp")).item())
    unit = _unit(manifest, purchases)
    draws = ListDraws(
        people=requests["user_id"].rank("dense").to_numpy().astype(np.int64),
        placements=requests["placement"].rank("dense").fill_null(0).to_numpy().astype(np.int64),
        outcomes=sums_within_windows(requests, purchases, unit).to_numpy(),
        **{name: requests[name].to_numpy() for name in _Comparison._fields},
    )
    return WholeLists(
        unit=unit,
        requests=requests.height,
        logged_value=total_within_windows(requests, purchases, unit) / requests.height,
        **vars(estimate_lists(draws, has_model=manifest.incremental)),
    )


def _read_lists(log: LogReader, rule: RewardRule, since: int) -> Iterator[pl.DataFrame]:
    """Yield arm `model`'s lists that have no uniform draw, with the instant at which their window `closes`.

    Lists whose window is still open are left out, and so are reranked ones, of which the log has only the first places.
    """
    items = pl.col("items").struct
    has_uniform_draw = items["explored"].list.any() & ~items["trial"].fill_null(False)
    is_whole = ~items["reranked"].fill_null(False) & (items["item_id"].list.len() > 0)
    closes = pl.col("timestamp") + pl.col("attribution_window").fill_null(rule.window)
    for lists in log.recommendations(rule, since, extra=[*LOGGED_COLUMNS, "attribution_window"]):
        kept = lists.filter("rendered", pl.col("arm") == "model", is_whole, ~has_uniform_draw, closes <= log.until)
        yield kept.with_columns(closes=closes)


def _with_comparisons(lists: pl.DataFrame, replay: RequestReplay) -> pl.DataFrame:
    """Replay logged lists, and return those that are to be valued, with the fields of a `_Comparison` as columns."""
    lists = replay.with_keys(lists).sort("catalogue_revision", maintain_order=True)
    logged_items = lists["items"].struct.unnest().select(_LoggedDraw._fields)
    is_valued = []
    comparisons = []
    for logged, answer in zip(map(_LoggedDraw._make, logged_items.iter_rows()), replay.answers(lists), strict=True):
        target = answer.recommendation
        ranks_by_cause = target.query.ranker == "model" and target.ranking.objective != "outcome"
        is_valued.append(ranks_by_cause or logged.possible is not None)
        if is_valued[-1]:
            comparisons.append(_compare(logged, answer))
    valued = lists.filter(pl.Series(is_valued, dtype=pl.Boolean)).select("user_id", "placement", "timestamp", "closes")
    return valued.hstack(pl.DataFrame(comparisons, schema=_Comparison.__annotations__, orient="row"))


def _compare(logged: _LoggedDraw, answer: ReplayedRequest) -> _Comparison:
    """Find the target's list among a request's possible ones, and have the version's model value them all."""
    possible = logged.possible or [logged.item_id]
    chances = np.array(logged.chances or [1.0])
    chances /= chances.sum()
    target_ids = answer.recommendation.item_ids
    is_supported = target_ids in possible
    lists = possible if is_supported else [*possible, target_ids]
    target = lists.index(target_ids)
    shown = lists.index(logged.item_id)
    worths = _worths(answer, lists)
    return _Comparison(
        is_same=target == 0,
        shows_target=shown == target,
        shows_ranked=shown == 0,
        target_chance=chances[target] if is_supported else 0.0,
        ranked_chance=chances[0],
        predicted_gain=worths[target] - worths[0],
        shown_worth=worths[shown],
        expected_worth=float(chances @ worths[: len(possible)]),
    )


def _worths(answer: ReplayedRequest, lists: Sequence[Sequence[str]]) -> list[float]:
    """Return the model's value of showing each of these lists to a replayed request, or 0 if it has no such figure."""
    ranker = answer.ranker
    if not ranker.model.manifest.incremental:
        return [0.0] * len(lists)
    query = answer.recommendation.query
    ids = answer.recommendation.policy.catalogue.ids
    worths = []
    for item_ids in lists:
        indices = ids.find(item_ids)
        worths.append(ranker.worth_of(query, indices[indices != UNKNOWN].tolist()))
    return worths


def _unit(manifest: Manifest, purchases: pl.DataFrame) -> ListUnit:
    """Return what lists are valued in: as the version values them, or else in revenue if any purchase has a value."""
    if manifest.caused_sales:
        return "count" if manifest.caused_sales.objective == "incremental" else "revenue"
    return "revenue" if (purchases["revenue"] > 0).any() else "count"
