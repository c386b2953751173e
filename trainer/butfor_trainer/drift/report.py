"""Exposure bias and drift on a model's embeddings: which samples are compared, and how each is placed."""

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.arrays import Floats
from butfor.database.database import Database
from butfor.ids import UNKNOWN
from butfor.log.reader import LogReader
from butfor.log.samples import Samples
from butfor.model.embeddings import Profile
from butfor.model.model import OUTCOME, Model
from butfor.model.store import load_model
from butfor.offline.model import OfflineModel
from butfor.reports.drift import DriftReport, ShiftTest
from butfor.reports.stored import DRIFT
from butfor.settings import Settings
from butfor.times import now, rfc3339
from butfor_trainer.drift.clouds import Clouds

THEN, SINCE = "in the training window", "since"

TwoSamples = dict[str, pl.DataFrame]


def read_drift(connection: Connection, settings: Settings, model: Model, seed: int = 0) -> DriftReport:
    """Test the log for exposure bias, and for drift since this model was trained."""
    samples = Samples(LogReader(connection, now()), settings, model.manifest.watermark)
    tests = _Tests(connection, model, seed)
    exposure = dict(zip(("with control impressions", "with uniform ones"), samples.exposure(), strict=True))
    choices = {THEN: samples.choices(recent=False), SINCE: samples.choices(recent=True)}
    visitors = {THEN: samples.visitors(recent=False), SINCE: samples.visitors(recent=True)}
    if any(rows.is_empty() for rows in visitors.values()):  # as in a log of events alone
        visitors = choices
    new = ~tests.known(visitors[SINCE])
    return DriftReport(
        model_version=model.version,
        as_of=rfc3339(now()),
        exposure={"users": tests.users(exposure), "items": tests.items(exposure)},
        drift={
            "users": tests.users(visitors),
            "new_users": tests.new_users(visitors, choices),
            "items": tests.items(choices),
        },
        new_user_share=new.sum() / len(new) if len(new) else None,
    )


def store_drift(database: Database, settings: Settings) -> None:
    """Measure the active model's drift, and store it for the service to show."""
    with database.read() as connection:
        drift = read_drift(connection, settings, load_model(connection, settings))
    with database.write() as connection:
        DRIFT.write(connection, drift)


class _Tests:
    """The ways in which a sample's rows become vectors."""

    def __init__(self, connection: Connection, model: Model, seed: int) -> None:
        self._offline = OfflineModel(connection, model)
        self._compare = Clouds(connection, self._offline, np.random.default_rng(seed)).compare

    def known(self, rows: pl.DataFrame) -> pl.Series:
        """Which rows' users the model knows."""
        return pl.Series(self._offline.model.users.find(rows["user_id"]) != UNKNOWN)

    def items(self, pair: TwoSamples) -> ShiftTest:
        """By the items' vectors."""
        return self._compare(pair, lambda rows: self._offline.item_vectors(rows["item_id"].to_list()), of_users=False)

    def users(self, pair: TwoSamples) -> ShiftTest:
        """Those that the model knows, by their trained vectors."""
        known = {name: rows.filter(self.known(rows)) for name, rows in pair.items()}
        return self._compare(known, lambda rows: self._offline.user_vectors(rows["user_id"].to_list()), of_users=True)

    def new_users(self, visitors: TwoSamples, choices: TwoSamples) -> ShiftTest:
        """Against the training window's users, placed as if they were new too: a trained vector differs from a
        newcomer's even where the people do not. That is by attributes if most have some, else by one liked item."""
        visitors, choices = (
            pair | {SINCE: pair[SINCE].filter(~self.known(pair[SINCE]))} for pair in (visitors, choices)
        )
        described = {name: rows.filter(self._described(rows)) for name, rows in visitors.items()}
        if all(2 * described[name].height > visitors[name].height for name in visitors):
            return self._compare(described, self._by_attributes, of_users=True)
        return self._compare(choices, self._by_liked_item, of_users=True)

    def _described(self, rows: pl.DataFrame) -> pl.Series:
        return pl.Series([bool(self._offline.user(id_).attributes) for id_ in rows["user_id"]], dtype=pl.Boolean)

    def _by_attributes(self, rows: pl.DataFrame) -> Floats:
        profiles = [Profile(attributes=self._offline.user(id_).attributes) for id_ in rows["user_id"]]
        return self._offline.ranker.embeddings.users(OUTCOME, profiles)

    def _by_liked_item(self, rows: pl.DataFrame) -> Floats:
        return self._offline.ranker.embeddings.users(OUTCOME, [Profile(liked=[item]) for item in rows["item_id"]])
