"""A recommendation as the caller gets it. It is made from the log's row, so the two cannot differ."""

from typing import Any

import orjson

from butfor.database.rows import Row
from butfor.policy.policy import Recommendation
from butfor.times import rfc3339
from butfor_service.recommendations.rows import LoggedItems
from butfor_service.recommendations.schemas import LoggedRecommendation

_ANSWERED = "recommendation_id", "arm", "ranker", "model_version", "objective", "calibrated", "eligible"


def response(recommendation: Recommendation, row: Row, items: LoggedItems) -> dict[str, Any]:
    """The body of a fresh answer: what was logged, with any note and explanation."""
    body = _body(row, items)
    if note := _note(recommendation):
        body["note"] = note
    for name, values in (recommendation.explanation or {}).items():
        for item, value in zip(body["items"], values, strict=True):
            item[name] = value
    return body


def logged_response(row: Row) -> dict[str, Any]:
    """The body for a recommendation that is read back from the log."""
    logged = {name: row[name] for name in LoggedRecommendation.model_fields if name in row and name != "variant"}
    logged |= {"timestamp": rfc3339(row["timestamp"]), "request": orjson.loads(row["request"])}
    return logged | _body(row, orjson.loads(row["items"]))


def objective_is_unmodelled(recommendation: Recommendation) -> bool:
    """Whether arm `model` was asked for an objective that its model, if it has one, does not estimate."""
    policy, model = recommendation.policy, recommendation.policy.ranker.model
    return recommendation.query.objective != "outcome" and policy.arm == "model" and not (model and model.incremental)


def _body(row: Row, items: LoggedItems) -> dict[str, Any]:
    body = {name: row[name] for name in _ANSWERED}
    if row["variant"]:
        body["variant"] = row["variant"]
    columns = (items[name] for name in ("item_id", "score", "propensity", "explored"))
    body["items"] = [
        {"item_id": id_, "position": n, "score": score, "propensity": chance, "explored": explored}
        for n, (id_, score, chance, explored) in enumerate(zip(*columns, strict=True), 1)
    ]
    return body


def _note(recommendation: Recommendation) -> str | None:
    """Why the objective is not the one asked for."""
    wanted = recommendation.query.objective
    if recommendation.ranking.objective == wanted or recommendation.policy.arm != "model":
        return None
    if objective_is_unmodelled(recommendation):
        return f"no active model estimates {wanted}, so this is not ranked by it"
    return f"similar_to orders by likeness, so this is not ranked by {wanted}"
