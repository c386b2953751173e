"""One recommendation as it takes shape, and its two final forms: a log row and a response."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any

from butfor.eligibility import Eligible
from butfor.experiments.experiment import Experiment
from butfor.exploration import Exploration, Shown
from butfor.model.ranker import Ask
from butfor.settings import Arm, Objective
from butfor.storage.rows import Row, to_json
from butfor_service.live import Stock
from butfor_service.recommendations.schemas import RecommendationRequest

_ANSWERED = ("recommendation_id", "arm", "ranker", "model_version", "objective", "calibrated", "eligible")


@dataclass(slots=True)
class Answer:
    request: RecommendationRequest
    given: dict[str, Any]  # the request as JSON, with `seen` for what exclude_seen left out
    stock: Stock
    arm: Arm
    wanted: Objective
    eligible: Eligible
    ask: Ask | None = None  # where the model ranks
    ranker: str | None = None
    ranked: Sequence[int] = ()
    scores: Sequence[float] = ()  # of the ranked items, where the model ranks
    exploration: Exploration = field(init=False)
    shown: Shown = field(init=False)
    items: dict[str, Sequence[Any]] = field(init=False)  # as the log keeps them

    @property
    def objective(self) -> Objective:
        return self.ask.objective if self.ask else "outcome"

    @property
    def fell_back(self) -> bool:
        return self.arm == "model" and self.objective != self.wanted

    def show(self, exploration: Exploration, rng: Random) -> None:
        ids, shown = self.stock.catalogue.ids, exploration.show(self.ranked, self.eligible, rng)
        self.exploration, self.shown = exploration, shown
        self.items = {
            "item_id": [ids[slot] for slot in shown.items],
            "score": self.scores or [None] * len(shown.items),
            "propensity": shown.propensities,
            "explored": shown.explored,
        }
        if any(shown.explored):
            # Left out by chance alone, so the best evidence of what sells unshown.
            self.items["displaced"] = [ids[s] for s in self.ranked if s not in shown.items]

    def row(self, experiment: Experiment | None, at: int) -> Row:
        model = self.stock.ranker.model if self.stock.ranker and self.ask else None
        return {
            "recommendation_id": new_id(at),
            "timestamp": at,
            "user_id": self.request.user_id,
            "placement": self.request.placement,
            "request": to_json(self.given),
            "arm": self.arm,
            "experiment": experiment and experiment.name,
            "ranker": self.ranker,
            "model_version": model and model.version,
            "objective": self.objective,
            "calibrated": bool(model and model.manifest.calibrated),
            "epsilon": self.exploration.epsilon,
            "mode": self.exploration.mode,
            "eligible": len(self.eligible),
            "pooled": self.request.candidates is not None,
            "catalogue_revision": self.stock.catalogue.revision,
            "items": to_json(self.items),
        }

    def body(self, row: Row) -> dict[str, Any]:
        body = response(row, self.items)
        if self.fell_back:
            body["note"] = f"no active model estimates {self.wanted}, so this is not ranked by it"
        if self.request.explain:
            for name, values in self._explanation().items():
                for item, value in zip(body["items"], values, strict=True):
                    item[name] = value
        return body

    def _explanation(self) -> Mapping[str, Sequence[float | None]]:
        if self.ask and self.stock.ranker:
            return self.stock.ranker.explain(self.ask.visitor, self.shown.items)
        return {name: [None] * len(self.shown.items) for name in ("outcome", "exposure_shift")}


def response(row: Row, items: Mapping[str, Sequence[Any]]) -> dict[str, Any]:
    body = {name: row[name] for name in _ANSWERED}
    columns = (items[name] for name in ("item_id", "score", "propensity", "explored"))
    body["items"] = [
        {"item_id": id_, "position": n, "score": score, "propensity": chance, "explored": explored}
        for n, (id_, score, chance, explored) in enumerate(zip(*columns, strict=True), 1)
    ]
    return body


def new_id(at: int) -> str:
    """The time comes first, so that new keys land at the end of their index."""
    return f"{at // 1000:012x}{os.urandom(10).hex()}"
