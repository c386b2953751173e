"""Goal events on items that a recommendation showed, and on items that it could have and did not.

Both sides count the same thing: a goal event by the user on the item within one attribution window
of the recommendation, whether or not the event names it.
"""

from itertools import chain

import numpy as np
import orjson
import polars as pl

from butfor.arrays import Ints
from butfor.ids import UNKNOWN, Ids
from butfor.log.reader import LogReader
from butfor.log.rewards import unroll, with_next_event
from butfor.offline.replay import CatalogueReplay
from butfor.placements import PlacementReplay
from butfor.policy.query import Rules
from butfor.settings import Settings
from butfor.times import FOREVER
from butfor_trainer import distributed
from butfor_trainer.data.dataset import CONTROL, UNIFORM, Impressions
from butfor_trainer.data.events import BY_RULE, LINKED
from butfor_trainer.data.reading import rows_of
from butfor_trainer.data.sharing import by_user

MOST_LISTS = 200_000  # the latest ones
MOST_LISTS_IN_A_WINDOW = 100  # a user with more is a crawler
SAMPLED = 20  # items drawn from each list's eligible ones, to stand for all that did not sell

_FOR_REPLAY = "mode", "catalogue_revision", "request", "placement_revision", "attribution_window"


class Goals:
    """The latest recommendations and sales, as training rows for the incremental objectives."""

    def __init__(self, log: LogReader, settings: Settings) -> None:
        self._catalogues, self._window = CatalogueReplay(log.connection), settings.attribution_window
        self._placements = PlacementReplay(log.connection)
        since = max(log.start_of_latest(MOST_LISTS), log.until - settings.training_window)
        sales = log.item_events(settings.goal_events, since, columns=["user_id", "item_id", "timestamp"])
        self._sales = pl.concat(by_user(sales))

        # With no sale there is nothing to learn, and no list is read.
        start = since - self._window if distributed.sum_across_ranks(self._sales.height) else FOREVER
        lists = log.recommendations(settings.reward_rule, start, extra=_FOR_REPLAY)
        numbered = pl.concat(by_user(lists)).sort("timestamp", "recommendation_id").with_row_index("list")
        numbered = numbered.with_columns(reranked=pl.col("items").struct["reranked"].is_not_null())
        usable = (
            (pl.col("rendered") | (pl.col("arm") == "holdout"))
            & pl.col("attribution_window").is_null()  # both sides must have the same time to sell
            & pl.col("timestamp").is_between(since, log.until - self._window)
            & (pl.len().over("user_id", "bucket") <= MOST_LISTS_IN_A_WINDOW)
        )
        marked = numbered.with_columns(bucket=pl.col("timestamp") // self._window).with_columns(usable=usable)
        self._lists = marked.filter("usable")
        self._shown = log.as_items(unroll(marked.drop("request", "recommendation_id", "placement", "reranked")))
        # Usable or not, these did or may have shown; and so did all of a reranked list.
        candidates = pl.col("request").str.json_decode(pl.Struct({"candidates": pl.List(pl.String)}))
        reranked = marked.filter("reranked").select("user_id", "timestamp", item_id=candidates.struct["candidates"])
        in_sight = self._shown.select("user_id", "timestamp", "item_id"), log.as_items(reranked.explode("item_id"))
        self._in_sight = pl.concat(in_sight).sort("timestamp", maintain_order=True)

    @property
    def user_ids(self) -> pl.Series:
        """The users that the rows are about, holdout users among them."""
        return self._lists["user_id"].unique()

    def shown(self, users: Ids, items: Ids) -> Impressions:
        """The shown items, with a sale as the reward."""
        return rows_of(self._with_outcome(self._shown.filter("usable", ~BY_RULE)), users, items)

    def unshown(self, users: Ids, items: Ids, seed: int) -> Impressions:
        """The eligible items that were not shown, with a sale as the reward. Rows are UNIFORM where chance alone left
        the item out: all of a holdout user's or a random slate's, and the ranked items that an explored one
        displaced."""
        lists = self._lists.filter(~pl.col("reranked"))
        lists = lists.with_columns(pl.col("items").struct.field("explored", "displaced"))
        random_slate = (pl.col("mode") == "slate") & pl.col("explored").list.any()
        lists = lists.with_columns(by_chance=(pl.col("arm") == "holdout") | random_slate)

        displaced = lists.select("list", item_id="displaced").explode("item_id").drop_nulls()
        others = self._sold_and_sampled(lists, items, np.random.default_rng(seed))
        others = others.join(displaced, on=["list", "item_id"], how="anti", maintain_order="left")
        rows = pl.concat([displaced.with_columns(displaced=True, sampled=False), others])
        about = lists.select("list", "user_id", "timestamp", "eligible", "by_chance", linked=LINKED)
        rows = rows.join(about, on="list", maintain_order="left")
        rows = self._with_outcome(self._not_shown_nearby(rows.sort("list", maintain_order=True)))
        # A sale is in once, as a sale, even if the sample drew it too.
        rows = rows.filter(~(pl.col("sampled") & pl.col("reward")))
        source = np.where(rows["displaced"] | rows["by_chance"], UNIFORM, CONTROL)
        # Case-control sampling raises the odds by a known factor, which the model is told.
        offset = np.where(rows["displaced"], 0, np.log(rows["eligible"].to_numpy() / SAMPLED))
        pairs = users.find(rows["user_id"]), items.find(rows["item_id"])
        reward, timestamp, linked = (rows[name].to_numpy() for name in ("reward", "timestamp", "linked"))
        return Impressions.plain(*pairs, reward, source, offset, timestamp, linked)

    def _sold_and_sampled(self, lists: pl.DataFrame, items: Ids, rng: np.random.Generator) -> pl.DataFrame:
        """Only items that were eligible then, so a sold-out one is never taken as unwanted."""
        sold = self._sold(lists, items)
        found: list[tuple[int, Ints, bool]] = []
        asked = lists["list", "catalogue_revision", "request", "placement", "placement_revision"]
        for number, revision, request, *placement in asked.iter_rows():
            rules = Rules.of(orjson.loads(request), self._placements.at(*placement))
            eligible = self._catalogues.eligibility_at(revision).under(rules)
            if number in sold:
                found.append((number, np.array(eligible.among(np.array(sold[number])), int), False))
            if len(eligible):
                found.append((number, eligible.sample(SAMPLED, rng), True))
        sizes = [len(indices) for _, indices, _ in found]
        indices = np.fromiter(chain.from_iterable(indices for _, indices, _ in found), np.int64)
        distinct, places = np.unique(indices, return_inverse=True)
        item_ids = pl.Series([items[index] for index in distinct], dtype=pl.String)
        return pl.DataFrame(
            {
                "list": np.repeat(np.array([number for number, _, _ in found], np.uint32), sizes),
                "item_id": item_ids.gather(places),
                "displaced": np.zeros(len(indices), bool),
                "sampled": np.repeat(np.array([sampled for _, _, sampled in found], bool), sizes),
            }
        )

    def _sold(self, lists: pl.DataFrame, items: Ids) -> dict[int, list[int]]:
        """The indices of the items that each list's user bought within its window."""
        bucket = pl.col("at") // self._window
        joined = (
            self._sales.select("user_id", at="timestamp", index=items.find(self._sales["item_id"]))
            .filter(pl.col("index") != UNKNOWN)
            .with_columns(bucket=pl.concat_list(bucket - 1, bucket))
            .explode("bucket")
            .join(lists["list", "user_id", "bucket", "timestamp"], on=["user_id", "bucket"])
        )
        within = joined.filter((pl.col("at") - pl.col("timestamp")).is_between(0, self._window))
        return dict(within.group_by("list").agg(pl.col("index").unique().sort()).iter_rows())

    def _not_shown_nearby(self, rows: pl.DataFrame) -> pl.DataFrame:
        """An item counts as unshown only if no list whose window overlaps this one's showed it."""
        return rows.join_asof(
            self._in_sight.select("user_id", "item_id", shown_at="timestamp"),
            left_on="timestamp",
            right_on="shown_at",
            by=["user_id", "item_id"],
            strategy="nearest",
            tolerance=self._window,
            check_sortedness=False,
        ).filter(pl.col("shown_at").is_null())

    def _with_outcome(self, rows: pl.DataFrame) -> pl.DataFrame:
        within = pl.col("next_at") <= pl.col("timestamp") + self._window
        return with_next_event(rows, self._sales).with_columns(reward=within.fill_null(False))
