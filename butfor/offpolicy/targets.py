"""Target policies: those whose value is estimated from the log of another."""

from collections.abc import Collection, Sequence
from pathlib import Path
from random import Random
from typing import Protocol

import orjson
import polars as pl
from sqlalchemy import Connection

from butfor.errors import ButforError
from butfor.files import columns
from butfor.files.reader import FileReader
from butfor.model.model import Model
from butfor.offline.model import OfflineModel
from butfor.offline.replay import CatalogueReplay
from butfor.placements import PlacementReplay
from butfor.policy.policy import Policy
from butfor.policy.query import MAX_K, Query

REPLAYED_AT_ONCE = 512
_ASKED = "asked_at", "request", "objective", "placement", "placement_revision"


class TargetPolicy(Protocol):
    """What the estimators need to know of a policy."""

    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame:
        """Add `chance`, its own probability of showing that item there (null where it has no say), and `choice`,
        the one item that it would have shown, if it is sure."""

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        """For each impression, the mean of `by_item`'s `q` over what the policy would show."""


class FixedTarget:
    """A file of `item_id,position,probability`: the same chances for every user and request."""

    def __init__(self, path: Path) -> None:
        rows = FileReader(path, columns.POLICY).whole()
        self.table = rows.select("item_id", "position", chance="probability")
        if twice := self.table.filter(pl.struct("item_id", "position").is_duplicated()).rows():
            raise ButforError(f"{path}: item {twice[0][0]!r} is given twice for position {twice[0][1]}")
        totals = self.table.group_by("position").agg(pl.sum("chance"))
        for position, total in totals.sort("position").rows():
            if abs(total - 1) > 1e-3:
                raise ButforError(f"{path}: the probabilities at position {position} add up to {total:.6g}, not 1")

    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame:
        """The file's probability, which is 0 for an item that it does not name at a position that it fills."""
        covered = pl.col("position").is_in(self.table["position"].unique().implode())
        if "fixed" in impressions.columns:  # where a pin stood, the log could have shown nothing else
            covered &= ~pl.col("fixed")
        joined = impressions.join(self.table, on=["item_id", "position"], how="left", maintain_order="left")
        return joined.with_columns(
            chance=pl.when(covered).then(pl.col("chance").fill_null(0)), choice=pl.lit(None, pl.String)
        )

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        """The mean `q` at each impression's position."""
        table = self.table.join(by_item, on="item_id", how="left")
        means = table.group_by("position").agg(q=(pl.col("chance") * pl.col("q").fill_null(default)).sum())
        return rows["position"].replace_strict(means["position"], means["q"])


class ModelTarget:
    """A model under each request's own rules, placement and catalogue, and if it follows histories, the user's of that
    moment. An imported impression is replayed against today's available items, and if it has no time, no history."""

    def __init__(self, connection: Connection, model: Model, goal_types: Collection[str] = ()) -> None:
        self._offline, self._catalogues = OfflineModel(connection, model, goal_types), CatalogueReplay(connection)
        self._policy, self._ranker = self._offline.policy, self._offline.ranker
        self._placements = PlacementReplay(connection)

    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame:
        """The chance is 1 where the policy ranks the logged item at the logged position, and else 0."""
        if "request" not in impressions.columns:
            k = pl.col("position").max().clip(upper_bound=MAX_K)
            today = self._offline.policy.catalogue.revision
            impressions = impressions.with_columns(
                request=pl.format('{{"k": {}}}', k),
                catalogue_revision=today,
                objective=pl.lit("outcome"),
                placement=pl.lit(None, pl.String),
                placement_revision=pl.lit(None, pl.Int64),
            )
        follows = self._offline.model.manifest.follows_history
        has_rules = pl.col("placement_revision").is_not_null() | pl.col("request").str.contains('"(pins|boosts)":')
        when = pl.when(has_rules | follows).then(pl.col("timestamp").fill_null(0)).otherwise(0)
        impressions = impressions.with_columns(asked_at=when)
        keys = ["catalogue_revision", "sent_id" if follows else "user_id", *_ASKED]
        requests = impressions.select(keys).unique().sort("catalogue_revision").with_columns(asker=keys[1])
        lists: list[Sequence[str]] = []
        for (revision,), rows in requests.group_by("catalogue_revision", maintain_order=True):
            policy = self._policy_at(revision)
            for chunk in rows.iter_slices(REPLAYED_AT_ONCE):
                found = policy.recommend(self._queries(chunk), Random(0))
                lists += (policy.catalogue.meant_by(each.item_ids) for each in found)

        ranked = requests.select(*keys, ranked=pl.Series(lists, dtype=pl.List(pl.String)))
        choice = pl.col("ranked").list.get(pl.col("position") - 1, null_on_oob=True)
        joined = impressions.join(ranked, on=keys, how="left", nulls_equal=True, maintain_order="left")
        return joined.with_columns(choice=choice, chance=(choice == pl.col("item_id")).cast(pl.Float64))

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        """The `q` of its one choice."""
        return rows["choice"].replace_strict(by_item["item_id"], by_item["q"], default=default)

    def _policy_at(self, revision: int) -> Policy:
        eligibility = self._catalogues.eligibility_at(revision)
        if self._policy.catalogue is not eligibility.catalogue:
            self._ranker = self._ranker.over(eligibility.catalogue)
            self._policy = Policy("model", eligibility, self._ranker)
        return self._policy

    def _queries(self, requests: pl.DataFrame) -> list[Query]:
        """Each by the objective that was used."""
        users = self._offline.users_as_of(requests.select("asker", pl.col("asked_at") - 1).rows())
        queries = []
        for user, (at, request, objective, *placement) in zip(users, requests.select(_ASKED).iter_rows(), strict=True):
            query = Query.of(orjson.loads(request), user, at, placement=self._placements.at(*placement))
            user = user if self._offline.model.manifest.follows_history else user._replace(history=())
            queries.append(query._replace(user=user, objective=objective, explain=False))
        return queries
