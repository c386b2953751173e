"""One recommendation as it takes shape, and its two final forms: a log row and a response."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from butfor.eligibility import Eligible
from butfor.exploration import Exploration, Shown
from butfor.model.ranker import Ask
from butfor.settings import Arm, Objective
from butfor.storage.rows import Row, to_json
from butfor_service.live import Stock
from butfor_service.recommendations.schemas import RecommendationRequest

_ANSWERED = (
    "recommendation_id",
    "arm",
    "ranker",
    "model_version",
    "objective",
    "calibrated",
    "eligible",
)


@dataclass(slots=True)
class Answer:
    request: RecommendationRequest
    given: dict[
        str, Any
    ]  # the request's own fields as JSON, and `seen`, what exclude_seen left out
    arm: Arm
    eligible: Eligible
    ranker: str | None = None
    ask: Ask | None = None  # where the model ranks
    ranked: Sequence[int] = ()
    shown: Shown = field(default_factory=lambda: Shown([], [], []))
    scores: Sequence[float | None] = ()

    @property
    def objective(self) -> Objective:
        return self.ask.objective if self.ask else "outcome"

    def items(self, stock: Stock) -> dict[str, Sequence[Any]]:
        ids, shown = stock.catalogue.ids, self.shown
        items: dict[str, Sequence[Any]] = {
            "item_id": [ids[slot] for slot in shown.items],
            "score": self.scores or [None] * len(shown.items),
            "propensity": shown.propensities,
            "explored": shown.explored,
        }
        if any(
            shown.explored
        ):  # left out by chance alone, so the best evidence of what sells unshown
            items["displaced"] = [ids[slot] for slot in self.ranked if slot not in shown.items]
        return items

    def row(
        self,
        stock: Stock,
        items: Mapping[str, Any],
        exploration: Exploration,
        experiment: str | None,
        at: int,
    ) -> Row:
        model = stock.ranker.model if stock.ranker and self.ask else None
        return {
            "recommendation_id": new_id(at),
            "timestamp": at,
            "user_id": self.request.user_id,
            "placement": self.request.placement,
            "request": to_json(self.given),
            "arm": self.arm,
            "experiment": experiment,
            "ranker": self.ranker,
            "model_version": model and model.version,
            "objective": self.objective,
            "calibrated": bool(model and model.manifest.calibrated),
            "epsilon": exploration.epsilon if self.arm == "model" else 0.0,
            "mode": exploration.mode,
            "eligible": len(self.eligible),
            "pooled": self.request.candidates is not None,
            "catalogue_revision": stock.catalogue.revision,
            "items": to_json(items),
        }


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
