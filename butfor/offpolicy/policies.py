"""The policies that can be evaluated. Each adds to logged impressions `chance`, its own probability
of showing that item there (null where it has no say), and can average a figure over its choices."""

from pathlib import Path
from typing import Protocol

import orjson
import polars as pl
from sqlalchemy import Connection

from butfor.eligibility import MAX_K, Rules
from butfor.errors import ButforError
from butfor.files import columns
from butfor.files.reader import Reader
from butfor.model.model import Model
from butfor.model.offline import Offline
from butfor.model.ranker import Ranker
from butfor.replay import Replay

REPLAYED_AT_ONCE = 512


class Policy(Protocol):
    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame: ...

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        """For each impression, the mean of `by_item`'s `q` over what the policy would show."""


class FixedPolicy:
    """The same chances for every user and request."""

    def __init__(self, path: Path) -> None:
        rows = Reader(path, columns.POLICY).whole()
        self.table = rows.select("item_id", "position", chance="probability")
        if twice := self.table.filter(pl.struct("item_id", "position").is_duplicated()).rows():
            raise ButforError(f"{path}: item {twice[0][0]!r} is given twice for position {twice[0][1]}")
        totals = self.table.group_by("position").agg(pl.sum("chance"))
        for position, total in totals.sort("position").rows():
            if abs(total - 1) > 1e-3:
                raise ButforError(f"{path}: the probabilities at position {position} add up to {total:.6g}, not 1")

    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame:
        covered = pl.col("position").is_in(self.table["position"].unique().implode())
        joined = impressions.join(self.table, on=["item_id", "position"], how="left", maintain_order="left")
        return joined.with_columns(
            chance=pl.when(covered).then(pl.col("chance").fill_null(0)), choice=pl.lit(None, pl.String)
        )

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        table = self.table.join(by_item, on="item_id", how="left")
        means = table.group_by("position").agg(q=(pl.col("chance") * pl.col("q").fill_null(default)).sum())
        return rows["position"].replace_strict(means["position"], means["q"])


class ModelPolicy:
    """A model as trained, under each request's own rules and catalogue. An imported impression has
    neither, and is replayed against today's available items."""

    def __init__(self, connection: Connection, model: Model) -> None:
        self._offline, self._replay = Offline(connection, model), Replay(connection)
        self._ranker = self._offline.ranker

    def with_chances(self, impressions: pl.DataFrame) -> pl.DataFrame:
        if "request" not in impressions.columns:
            k = pl.col("position").max().clip(upper_bound=MAX_K)
            today = self._offline.catalogue.revision
            impressions = impressions.with_columns(
                k=k, request=pl.lit("{}"), catalogue_revision=today, objective=pl.lit("outcome")
            )
        keys = ["catalogue_revision", "user_id", "request", "k", "objective"]
        requests = impressions.select(keys).unique().sort("catalogue_revision")
        lists: list[list[str]] = []
        for (revision,), rows in requests.group_by("catalogue_revision", maintain_order=True):
            for chunk in rows.iter_slices(REPLAYED_AT_ONCE):
                lists += self._lists(self._replay.rules_at(revision), chunk)
        requests = requests.with_columns(ranked=pl.Series(lists, dtype=pl.List(pl.String)))
        choice = pl.col("ranked").list.get(pl.col("position") - 1, null_on_oob=True)
        joined = impressions.join(requests, on=keys, how="left", maintain_order="left")
        return joined.with_columns(choice=choice, chance=(choice == pl.col("item_id")).cast(pl.Float64))

    def _lists(self, rules: Rules, requests: pl.DataFrame) -> list[list[str]]:
        if self._ranker.catalogue is not rules.catalogue:
            self._ranker = Ranker(self._offline.model, rules.catalogue)
        visitors, asks = self._offline.visitors(requests["user_id"].to_list()), []
        logged = requests.select("request", "k", "objective").iter_rows()
        for visitor, (text, k, objective) in zip(visitors, logged, strict=True):
            request = orjson.loads(text)
            eligible, similar_to = rules.for_request(request), request.get("similar_to")
            asks.append(self._ranker.ask(visitor, eligible, k, objective, similar_to))
        ids = rules.catalogue.ids
        return [[ids[slot] for slot in ranked.slots] for ranked in self._ranker.rank(asks)]

    def expected(self, rows: pl.DataFrame, by_item: pl.DataFrame, default: float) -> pl.Series:
        return rows["choice"].replace_strict(by_item["item_id"], by_item["q"], default=default)
