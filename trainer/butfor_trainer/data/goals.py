"""Training rows for the incremental objectives: goal events on items that were shown, and on items that were not.

An *unshown* item is one that a recommendation could have shown and did not. Both sides count the same thing, a *sale*:
a goal event by the user on the item within one attribution window of the recommendation, whether or not the event
names the recommendation.
"""

from itertools import chain
from typing import NamedTuple

import numpy as np
import orjson
import polars as pl

from butfor.arrays import Ints
from butfor.ids import UNKNOWN, Ids
from butfor.log.reader import LogReader
from butfor.log.rewards import unroll, with_next_event
from butfor.offline.replay import CatalogueReplay
from butfor.placements import PlacementReplay
from butfor.policy.request_json import parse_query
from butfor.settings import Settings
from butfor.times import FOREVER
from butfor_trainer import distributed
from butfor_trainer.data.dataset import CONTROL, UNIFORM, Impressions
from butfor_trainer.data.events import BY_RULE, LINKED
from butfor_trainer.data.reading import to_impressions
from butfor_trainer.data.sharing import shard_by_user

MAX_LISTS = 200_000  # only the latest are read
MAX_LISTS_IN_A_WINDOW = 100  # a user with more is a crawler
SAMPLED_ITEMS = 20  # drawn from each list's eligible items, to stand for all that did not sell

# What it takes to work out again which items were eligible for a list.
_REPLAY_COLUMNS = ("mode", "catalogue_revision", "request", "placement_revision", "attribution_window")


class _ItemsOfList(NamedTuple):
    """Some of the items that were eligible for one list."""

    list_number: int
    indices: Ints
    sampled: bool  # they were drawn at random; otherwise they are the ones that sold


class GoalRows:
    """The latest recommendations and sales, from which the shown and the unshown rows are made.

    A row says whether its user had a goal event on its item, a sale, within one attribution window of a list. Building
    one reads the log, and under torchrun every rank must do so. Each rank keeps its own users' lists.
    """

    def __init__(self, log: LogReader, settings: Settings) -> None:
        self._catalogues = CatalogueReplay(log.connection)
        self._placements = PlacementReplay(log.connection)
        self._window = settings.attribution_window

        since = max(log.start_of_latest(MAX_LISTS), log.until - settings.training_window)
        sales = log.item_events(settings.goal_events, since, columns=["user_id", "item_id", "timestamp"])
        self._sales = pl.concat(shard_by_user(sales))

        lists = self._read_lists(log, settings, since)
        self._usable_lists = lists.filter("usable")
        self._shown = log.as_items(unroll(lists.drop("request", "recommendation_id", "placement", "reranked")))
        self._possibly_seen = self._find_possibly_seen(log, lists)

    @property
    def user_ids(self) -> pl.Series:
        """The distinct ids of the users whom the rows are about, including users of the holdout."""
        return self._usable_lists["user_id"].unique()

    def shown(self, users: Ids, items: Ids) -> Impressions:
        """Return a row for each item that the model or chance put in a list, with a sale as the reward.

        `users` and `items` give the numbering of the rows' ids.
        """
        rows = self._shown.filter("usable", ~BY_RULE)
        return to_impressions(self._with_sale_as_reward(rows), users, items)

    def unshown(self, users: Ids, items: Ids, seed: int) -> Impressions:
        """Return rows for items that were eligible for a list and were not shown, with a sale as the reward.

        Every such item that sold has a row, and so has every item whose place in the list exploration gave to a random
        one. A random sample stands for the other items, and the rows' `offset` says how far that raises the log-odds of
        a sale.

        A row's source is UNIFORM where chance alone left the item out: for all the items of a user in the holdout arm
        or of a wholly random list, and for those that lost their place. Otherwise it is CONTROL. `users` and `items`
        give the numbering of the rows' ids.
        """
        lists = self._usable_lists.filter(~pl.col("reranked"))
        lists = lists.with_columns(pl.col("items").struct.field("explored", "displaced"))
        is_random_slate = (pl.col("mode") == "slate") & pl.col("explored").list.any()
        lists = lists.with_columns(by_chance=(pl.col("arm") == "holdout") | is_random_slate)

        displaced = lists.select("list", item_id="displaced").explode("item_id").drop_nulls()
        others = self._sold_and_sampled(lists, items, np.random.default_rng(seed))
        others = others.join(displaced, on=["list", "item_id"], how="anti", maintain_order="left")
        rows = pl.concat([displaced.with_columns(displaced=True, sampled=False), others])

        about_lists = lists.select("list", "user_id", "timestamp", "eligible", "by_chance", linked=LINKED)
        rows = rows.join(about_lists, on="list", maintain_order="left").sort("list", maintain_order=True)
        rows = self._with_sale_as_reward(self._drop_possibly_seen(rows))
        # A sale is in once, as a sale, even if the sample drew it too.
        rows = rows.filter(~(pl.col("sampled") & pl.col("reward")))

        return Impressions.plain(
            user=users.find(rows["user_id"]),
            item=items.find(rows["item_id"]),
            reward=rows["reward"].to_numpy(),
            source=np.where(rows["displaced"] | rows["by_chance"], UNIFORM, CONTROL),
            # Case-control sampling raises the odds by a known factor, which the model is told.
            offset=np.where(rows["displaced"], 0, np.log(rows["eligible"].to_numpy() / SAMPLED_ITEMS)),
            timestamp=rows["timestamp"].to_numpy(),
            linked=rows["linked"].to_numpy(),
        )

    def _read_lists(self, log: LogReader, settings: Settings, since: int) -> pl.DataFrame:
        """Read the recommendations in order of time, numbered as `list`, and mark those that are `usable` for training.

        They start one window before `since`, because such a list may have shown an item that a usable one did not.
        """
        # With no sale there is nothing to learn, and no list is read.
        start = since - self._window if distributed.sum_across_ranks(self._sales.height) else FOREVER
        frames = log.recommendations(settings.reward_rule, start, extra=_REPLAY_COLUMNS)
        lists = pl.concat(shard_by_user(frames)).sort("timestamp", "recommendation_id").with_row_index("list")
        lists = lists.with_columns(
            reranked=pl.col("items").struct["reranked"].is_not_null(),
            bucket=pl.col("timestamp") // self._window,
        )
        usable = (
            (pl.col("rendered") | (pl.col("arm") == "holdout"))
            & pl.col("attribution_window").is_null()  # both sides must have the same time to sell
            & pl.col("timestamp").is_between(since, log.until - self._window)
            & (pl.len().over("user_id", "bucket") <= MAX_LISTS_IN_A_WINDOW)
        )
        return lists.with_columns(usable=usable)

    def _find_possibly_seen(self, log: LogReader, lists: pl.DataFrame) -> pl.DataFrame:
        """Return each item that a user saw or may have seen, in order of time.

        These are the items of all lists, usable or not, and every candidate of a reranked list.
        """
        request = pl.col("request").str.json_decode(pl.Struct({"candidates": pl.List(pl.String)}))
        reranked = lists.filter("reranked").select("user_id", "timestamp", item_id=request.struct["candidates"])
        candidates = log.as_items(reranked.explode("item_id"))
        listed = self._shown.select("user_id", "timestamp", "item_id")
        return pl.concat([listed, candidates]).sort("timestamp", maintain_order=True)

    def _sold_and_sampled(self, lists: pl.DataFrame, items: Ids, rng: np.random.Generator) -> pl.DataFrame:
        """Return, for each list, the items that its user bought and a random sample of items.

        Only items that were eligible at the time count, so a sold-out one is never taken as unwanted.
        """
        sold = self._sold_by_list(lists, items)
        groups: list[_ItemsOfList] = []
        requests = lists["list", "catalogue_revision", "request", "placement", "placement_revision"]
        for number, catalogue_revision, request, placement_name, placement_revision in requests.iter_rows():
            placement = self._placements.at(placement_name, placement_revision)
            query = parse_query(orjson.loads(request), placement)
            eligible = self._catalogues.eligibility_at(catalogue_revision).for_query(query)
            if number in sold:
                sold_and_eligible = np.array(eligible.among(np.array(sold[number])), int)
                groups.append(_ItemsOfList(number, sold_and_eligible, sampled=False))
            if len(eligible):
                groups.append(_ItemsOfList(number, eligible.sample(SAMPLED_ITEMS, rng), sampled=True))
        return _as_frame(groups, items)

    def _sold_by_list(self, lists: pl.DataFrame, items: Ids) -> dict[int, list[int]]:
        """Return, by the number of each list, the indices of the items that its user bought within its window."""
        # Time is cut into buckets of one window, so a sale can only belong to a list of its own bucket or the last.
        bucket = pl.col("at") // self._window
        joined = (
            self._sales.select("user_id", at="timestamp", index=items.find(self._sales["item_id"]))
            .filter(pl.col("index") != UNKNOWN)
            .with_columns(bucket=pl.concat_list(bucket - 1, bucket))
            .explode("bucket")
            .join(lists["list", "user_id", "bucket", "timestamp"], on=["user_id", "bucket"])
        )
        within_window = joined.filter((pl.col("at") - pl.col("timestamp")).is_between(0, self._window))
        return dict(within_window.group_by("list").agg(pl.col("index").unique().sort()).iter_rows())

    def _drop_possibly_seen(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Drop the rows whose item was shown to their user by any list whose window overlaps their own list's."""
        return rows.join_asof(
            self._possibly_seen.select("user_id", "item_id", shown_at="timestamp"),
            left_on="timestamp",
            right_on="shown_at",
            by=["user_id", "item_id"],
            strategy="nearest",
            tolerance=self._window,
            check_sortedness=False,
        ).filter(pl.col("shown_at").is_null())

    def _with_sale_as_reward(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Set `reward` to whether the row's user bought its item within one window of its time."""
        within_window = pl.col("next_at") <= pl.col("timestamp") + self._window
        return with_next_event(rows, self._sales).with_columns(reward=within_window.fill_null(False))


def _as_frame(groups: list[_ItemsOfList], items: Ids) -> pl.DataFrame:
    """Return a row for each item of each group, with `list`, `item_id`, `displaced` and `sampled`."""
    sizes = [len(group.indices) for group in groups]
    indices = np.fromiter(chain.from_iterable(group.indices for group in groups), np.int64)
    distinct_indices, inverse = np.unique(indices, return_inverse=True)
    distinct_ids = pl.Series([items[index] for index in distinct_indices], dtype=pl.String)
    return pl.DataFrame(
        {
            "list": np.repeat(np.array([group.list_number for group in groups], np.uint32), sizes),
            "item_id": distinct_ids.gather(inverse),
            "displaced": np.zeros(len(indices), bool),
            "sampled": np.repeat(np.array([group.sampled for group in groups], bool), sizes),
        }
    )
