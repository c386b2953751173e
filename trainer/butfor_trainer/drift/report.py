"""Exposure bias and drift on a model's embeddings, with the items and attributes behind each."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.arrays import Floats
from butfor.attributes import label
from butfor.errors import ButforError
from butfor.ids import UNKNOWN, hashes
from butfor.model.model import OUTCOME, Model
from butfor.model.offline import Offline
from butfor.model.store import load_model
from butfor.settings import Settings
from butfor.statistics.shift import MOST_ROWS, Sample, shift
from butfor.storage.changes import Record, records_of
from butfor.storage.database import Database
from butfor.storage.reports import DRIFT, store_report
from butfor.storage.schema import item_changes, user_changes
from butfor.times import now, rfc3339
from butfor_trainer.drift.samples import Samples

MOST_ROWS_A_USER = 25
NAMED = 5  # at each end
FEWEST_WITH_A_VALUE = 3


def read_drift(connection: Connection, settings: Settings, model: Model, seed: int = 0) -> dict[str, Any]:
    samples = Samples(connection, settings, model.manifest.watermark)
    exposure = samples.exposure()
    visitors = samples.visitors(recent=False), samples.visitors(recent=True)
    choices = samples.choices(recent=False), samples.choices(recent=True)
    tester = Tester(connection, model, choices[1], seed)
    unknown = model.users.find(visitors[1]["user_id"]) == UNKNOWN
    return {
        "model_version": model.version,
        "as_of": rfc3339(now()),
        "exposure": {side: tester.compare(side, *exposure) for side in ("users", "items")},
        "drift": {"users": tester.compare("users", *visitors), "items": tester.compare("items", *choices)},
        "new_user_share": float(unknown.mean()) if len(unknown) else None,
    }


def store_drift(database: Database, settings: Settings) -> None:
    """Of the active model, for the service to show."""
    with database.read() as connection:
        drift = read_drift(connection, settings, load_model(connection, settings))
    with database.write() as connection:
        store_report(connection, DRIFT, drift)


class Tester:
    def __init__(self, connection: Connection, model: Model, recent_choices: pl.DataFrame, seed: int) -> None:
        self.offline, self.rng = Offline(connection, model), np.random.default_rng(seed)
        self.connection = connection
        self.liked = dict(recent_choices.group_by("user_id").agg(pl.col("item_id").unique().sort()).iter_rows())

    def compare(self, side: str, first: pl.DataFrame, second: pl.DataFrame) -> dict[str, Any]:
        if side == "users":
            first, second = self._placeable(first), self._placeable(second)
        frames = self._with_no_user_in_both(first, second)
        key = f"{side[:-1]}_id"
        samples = [Sample(self._vectors(side, rows[key].to_list()), hashes(rows["user_id"])) for rows in frames]
        try:
            found = shift(samples[0], samples[1], self.rng)
        except ButforError as error:
            return {"drifted": None, "reason": str(error).replace("independent ones", "users")}
        both = pl.concat(frames)
        # Along a direction among users, the telling items are those whose scores change most.
        ends = self._ends("items", both["item_id"], found.direction)
        if side == "users":
            for end, named in self._ends("users", both["user_id"], found.direction).items():
                ends[end]["user_attributes"] = named["attributes"]
        figures = {name: value for name, value in asdict(found).items() if name != "direction"}
        return figures | {"rows": [rows.height for rows in frames], **ends, "reason": None}

    def _placeable(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A new user of whom nothing is known has only the prior, which says nothing of them."""
        known = self.offline.model.users.find(rows["user_id"]) != UNKNOWN
        described = self._records("users", rows["user_id"].filter(~known).unique().to_list())
        return rows.filter(pl.lit(known) | pl.col("user_id").is_in([*self.liked, *described]))

    def _with_no_user_in_both(self, first: pl.DataFrame, second: pl.DataFrame) -> list[pl.DataFrame]:
        """A coin gives each user to one side, so the sides are independent, and unbiased."""
        users = pl.concat([first["user_id"], second["user_id"]]).unique().sort()
        heads = pl.col("user_id").is_in(users.filter(self.rng.random(len(users)) < 0.5).implode())
        sides = [first.filter(heads), second.filter(~heads)]
        size, seed = min(MOST_ROWS, *(rows.height for rows in sides)), int(self.rng.integers(2**31))
        few = pl.int_range(pl.len()).over("user_id") < MOST_ROWS_A_USER
        return [rows.sample(size, shuffle=True, seed=seed).filter(few) for rows in sides]

    def _records(self, side: str, ids: list[str]) -> dict[str, Record]:
        return records_of(self.connection, item_changes if side == "items" else user_changes, ids)

    def _vectors(self, side: str, ids: list[str]) -> Floats:
        if side == "items":
            return self.offline.items(ids)
        visitors = self.offline.visitors(ids)
        for user_id, visitor in zip(ids, visitors, strict=True):
            if visitor.row == UNKNOWN:  # placed as the service would place them
                visitor.recent = self.liked.get(user_id, ())
        return self.offline.ranker.placement.users(OUTCOME, visitors)

    def _ends(self, side: str, ids: pl.Series, direction: Floats) -> dict[str, dict[str, list[str]]]:
        """What the second sample has `more` of, and `less`."""
        distinct = ids.unique().sort().to_list()
        along = self._vectors(side, distinct) @ direction
        places = dict(zip(distinct, (along - along.mean()).tolist(), strict=True))
        rankings = {"items": places, "attributes": _attribute_places(places, self._records(side, distinct))}
        return {
            end: {kind: _furthest(each, sign) for kind, each in rankings.items()}
            for end, sign in (("more", 1), ("less", -1))
        }


def _furthest(places: Mapping[str, float], sign: int) -> list[str]:
    on_that_side = (name for name, place in places.items() if sign * place > 0)
    return sorted(on_that_side, key=lambda name: -sign * places[name])[:NAMED]


def _attribute_places(places: Mapping[str, float], records: Mapping[str, Record]) -> dict[str, float]:
    """Each value's mean place in standard errors, for those that stand clearly to one side."""
    members = defaultdict(list)
    for id_, place in places.items():
        for name, value in records.get(id_, {}).get("attributes", {}).items():
            for member in value if isinstance(value, list) else [value]:
                members[label(name, member)].append(place)
    spread = float(np.std(list(places.values()))) or 1
    scores = {
        name: sum(each) / spread / len(each) ** 0.5
        for name, each in members.items()
        if len(each) >= FEWEST_WITH_A_VALUE
    }
    return {name: score for name, score in scores.items() if abs(score) > 2}
