"""Making the lists that a model version would have given to logged requests."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

import orjson
import polars as pl
from sqlalchemy import Connection

from butfor.model.model import Model
from butfor.offline.model import OfflineModel
from butfor.offline.replay import CatalogueReplay
from butfor.placements import PlacementReplay
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy, RecommendedList
from butfor.policy.query import Query
from butfor.policy.request_json import parse_query
from butfor.settings import Objective, Settings

REPLAYED_AT_ONCE = 512

LOGGED_COLUMNS = "request", "catalogue_revision", "placement_revision"  # to ask the log for, beside the usual ones
KEY_COLUMNS = *LOGGED_COLUMNS, "placement", "asker", "asked_at"  # requests that agree in these get the same list


class ReplayedRequest(NamedTuple):
    """A version's answer to one logged request, and the ranker that made it, over the catalogue of that time."""

    recommendation: RecommendedList
    ranker: ModelRanker


class RequestReplay:
    """One model version answering logged requests, each under its own rules, placement and catalogue.

    It never explores. A model that follows histories is given the user's history of that moment.

    A request gets the objective that it would get if this version served it today: its own, or else its placement's,
    or else the setting. The objective that its list was really ranked by plays no part, since that followed from what
    the version of that time could do, or from an experiment's variant. `objective`, if given, holds for every request.
    """

    def __init__(
        self, connection: Connection, model: Model, settings: Settings, *, objective: Objective | None = None
    ) -> None:
        self.manifest = model.manifest
        self._offline = OfflineModel(connection, model, settings.goal_events)
        self._catalogues = CatalogueReplay(connection)
        self._placements = PlacementReplay(connection)
        self._default_objective = settings.objective
        self._objective = objective
        self._policy = self._offline.policy
        self._ranker = self._offline.ranker

    @property
    def current_revision(self) -> int:
        """The revision of today's catalogue."""
        return self._offline.policy.catalogue.revision

    def with_keys(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `asker` and `asked_at` to logged lists or impressions, which completes their KEY_COLUMNS.

        Where the time plays no part it is set to 0, so that more requests are the same.
        """
        follows_history = self.manifest.follows_history
        names_timed_rules = pl.col("request").str.contains('"(pins|boosts)":')
        time_matters = pl.col("placement_revision").is_not_null() | names_timed_rules | follows_history
        return rows.with_columns(
            asker="sent_id" if follows_history else "user_id",
            asked_at=pl.when(time_matters).then(pl.col("timestamp").fill_null(0)).otherwise(0),
        )

    def answers(self, requests: pl.DataFrame) -> Iterator[ReplayedRequest]:
        """Yield the answer to each request in turn. They have KEY_COLUMNS, and are sorted by `catalogue_revision`."""
        for (revision,), of_revision in requests.group_by("catalogue_revision", maintain_order=True):
            self._move_to(revision)
            for chunk in of_revision.iter_slices(REPLAYED_AT_ONCE):
                for recommendation in self._policy.recommend(self._queries(chunk), Random(0)):
                    yield ReplayedRequest(recommendation, self._ranker)

    def _move_to(self, revision: int) -> None:
        """Set the ranker and its policy beside the catalogue of this revision."""
        eligibility = self._catalogues.eligibility_at(revision)
        if eligibility.catalogue.stamps.whole != self._policy.catalogue.stamps.whole:
            self._ranker = self._ranker.over(eligibility.catalogue)
            self._policy = Policy("model", eligibility, self._ranker)

    def _queries(self, requests: pl.DataFrame) -> list[Query]:
        """Parse logged requests, each with its user as they were just before."""
        users = self._offline.users_as_of(requests.select("asker", pl.col("asked_at") - 1).rows())
        queries = []
        for user, logged in zip(users, requests.select(KEY_COLUMNS).iter_rows(named=True), strict=True):
            placement = self._placements.at(logged["placement"], logged["placement_revision"])
            query = parse_query(orjson.loads(logged["request"]), placement, self._default_objective)
            if not self.manifest.follows_history:
                user = user._replace(history=())
            objective = self._objective or query.objective
            queries.append(query._replace(user=user, at=logged["asked_at"], objective=objective, explain=False))
        return queries
