"""The report on exposure bias and drift: which samples of the log are compared, and how their rows become vectors."""

import numpy as np
import polars as pl
from sqlalchemy import Connection

from butfor.arrays import Floats
from butfor.database.database import Database
from butfor.ids import UNKNOWN
from butfor.log.reader import LogReader
from butfor.log.samples import DriftSamples
from butfor.model.embeddings import UserProfile
from butfor.model.model import OUTCOME, Model
from butfor.model.store import load_model
from butfor.offline.model import OfflineModel
from butfor.reports.drift import DriftReport, ShiftTest
from butfor.reports.stored import DRIFT
from butfor.settings import Settings
from butfor.times import now, rfc3339
from butfor_trainer.drift.comparison import SampleComparer, TwoSamples

# The names of the two samples of a test for drift, as a `reason` words them.
THEN = "in the training window"
SINCE = "since"


def read_drift(connection: Connection, settings: Settings, model: Model, seed: int = 0) -> DriftReport:
    """Test the log for exposure bias, and for drift in its users and items since this model was trained.

    Exposure bias is a difference between the impressions that a ranker chose and those that chance chose. Nothing is
    stored.
    """
    samples = DriftSamples(LogReader(connection, now()), settings, model.manifest.watermark)
    tests = _ShiftTests(connection, model, seed)

    control, uniform = samples.exposure()
    exposure = {"with control impressions": control, "with uniform ones": uniform}
    choices = {THEN: samples.choices(recent=False), SINCE: samples.choices(recent=True)}
    visitors = {THEN: samples.visitors(recent=False), SINCE: samples.visitors(recent=True)}
    if any(rows.is_empty() for rows in visitors.values()):  # as in a log of events alone
        visitors = choices

    is_new = ~tests.has_known_user(visitors[SINCE])
    return DriftReport(
        model_version=model.version,
        as_of=rfc3339(now()),
        exposure={"users": tests.compare_known_users(exposure), "items": tests.compare_items(exposure)},
        drift={
            "users": tests.compare_known_users(visitors),
            "new_users": tests.compare_new_users(visitors, choices),
            "items": tests.compare_items(choices),
        },
        new_user_share=is_new.sum() / len(is_new) if len(is_new) else None,
    )


def store_drift(database: Database, settings: Settings) -> None:
    """Measure the active model's drift, and store the report for the service to show."""
    with database.read() as connection:
        drift = read_drift(connection, settings, load_model(connection, settings))
    with database.write() as connection:
        DRIFT.write(connection, drift)


class _ShiftTests:
    """The report's two-sample tests, which differ in how a sample's rows become vectors."""

    def __init__(self, connection: Connection, model: Model, seed: int) -> None:
        self._offline = OfflineModel(connection, model)
        self._comparer = SampleComparer(connection, self._offline, np.random.default_rng(seed))

    def has_known_user(self, rows: pl.DataFrame) -> pl.Series:
        """Mark the rows whose user the model was trained on."""
        return pl.Series(self._offline.model.users.find(rows["user_id"]) != UNKNOWN)

    def compare_items(self, samples: TwoSamples) -> ShiftTest:
        """Test whether two samples differ in the vectors of their rows' items."""
        return self._comparer.compare(samples, self._item_vectors, of_users=False)

    def compare_known_users(self, samples: TwoSamples) -> ShiftTest:
        """Test whether two samples differ in their users' trained vectors, leaving out users that the model lacks."""
        known = {name: rows.filter(self.has_known_user(rows)) for name, rows in samples.items()}
        return self._comparer.compare(known, self._trained_user_vectors, of_users=True)

    def compare_new_users(self, visitors: TwoSamples, choices: TwoSamples) -> ShiftTest:
        """Test whether the users who are new since training differ from the users of the training window.

        A trained vector differs from a newcomer's even where the people do not, so both sides get vectors as if they
        were new. Those come from the `visitors`' attributes if most have some, else from a liked item of `choices`.
        """
        visitors = self._with_only_new_users_since(visitors)
        choices = self._with_only_new_users_since(choices)
        described = {name: rows.filter(self._has_attributes(rows)) for name, rows in visitors.items()}
        if all(2 * described[name].height > visitors[name].height for name in visitors):
            return self._comparer.compare(described, self._vectors_from_attributes, of_users=True)
        return self._comparer.compare(choices, self._vectors_from_liked_item, of_users=True)

    def _with_only_new_users_since(self, samples: TwoSamples) -> TwoSamples:
        recent = samples[SINCE]
        return {THEN: samples[THEN], SINCE: recent.filter(~self.has_known_user(recent))}

    def _has_attributes(self, rows: pl.DataFrame) -> pl.Series:
        users = map(self._offline.user, rows["user_id"])
        return pl.Series([bool(user.attributes) for user in users], dtype=pl.Boolean)

    def _item_vectors(self, rows: pl.DataFrame) -> Floats:
        return self._offline.item_vectors(rows["item_id"].to_list())

    def _trained_user_vectors(self, rows: pl.DataFrame) -> Floats:
        return self._offline.user_vectors(rows["user_id"].to_list())

    def _vectors_from_attributes(self, rows: pl.DataFrame) -> Floats:
        profiles = [UserProfile(attributes=self._offline.user(user_id).attributes) for user_id in rows["user_id"]]
        return self._offline.embeddings.users(OUTCOME, profiles)

    def _vectors_from_liked_item(self, rows: pl.DataFrame) -> Floats:
        profiles = [UserProfile(liked=[item_id]) for item_id in rows["item_id"]]
        return self._offline.embeddings.users(OUTCOME, profiles)
