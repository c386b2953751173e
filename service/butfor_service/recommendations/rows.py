"""A recommendation as the log keeps it."""

from collections.abc import Mapping, Sequence
from typing import Any

from butfor.catalogue.catalogue import Catalogue
from butfor.database.rows import Row, to_json
from butfor.experiments.assignment import Assignment
from butfor.log.writer import new_id
from butfor.policy.policy import Recommendation
from butfor_service.recommendations.schemas import RecommendationRequest

_ITEM_LISTS = "candidates", "exclude", "basket", "baseline", "seen", "only"

LoggedItems = Mapping[str, Any]  # the log's column `items`: an array for each field of an item


def logged_request(request: RecommendationRequest, seen: Sequence[str], only: Sequence[str]) -> dict[str, Any]:
    """The fields that were sent, with the items that `exclude_seen` found as `seen`, and `only_seen` as `only`."""
    sent = request.model_dump(exclude_unset=True, exclude_none=True, by_alias=True)
    return sent | {name: found for name, found in (("seen", seen), ("only", only)) if found} if seen or only else sent


def unaliased(request: dict[str, Any], catalogue: Catalogue) -> dict[str, Any]:
    """A logged request with its items under their own ids, so that a replay needs no aliases."""
    meant: dict[str, Any] = {name: catalogue.meant_by(request[name]) for name in _ITEM_LISTS if name in request}
    if "similar_to" in request:
        [meant["similar_to"]] = catalogue.meant_by([request["similar_to"]])
    return request | meant


def logged_items(recommendation: Recommendation) -> LoggedItems:
    """The list as it was shown, and where it explored, the items that this displaced."""
    slate = recommendation.slate
    items: dict[str, Any] = {
        "item_id": recommendation.item_ids,
        "score": recommendation.scores,
        "propensity": slate.propensities,
        "explored": slate.explored,
    }
    if any(slate.explored):
        items["displaced"] = recommendation.displaced
    if slate.from_shortlist:
        items["from_shortlist"] = True
    return items


def log_row(
    request: Mapping[str, Any],
    recommendation: Recommendation,
    items: LoggedItems,
    assigned: Assignment,
    at: int,
) -> Row:
    """All that it takes to learn from this list, and to replay it."""
    query, policy = recommendation.query, recommendation.policy
    model = policy.ranker.model
    return {
        "recommendation_id": new_id(at),
        "timestamp": at,
        "user_id": query.user.id,
        "placement": request.get("placement"),
        "request": to_json(request),
        "arm": policy.arm,
        "experiment": assigned.experiment and assigned.experiment.name,
        "variant": assigned.variant and assigned.variant.name,
        "ranker": recommendation.ranking.ranker,
        "model_version": model and model.version,
        "objective": recommendation.ranking.objective,
        "calibrated": bool(model and model.manifest.calibrated),
        "epsilon": policy.exploration_for(query).epsilon,
        "mode": policy.exploration.mode,
        "eligible": recommendation.eligible,
        "pooled": query.rules.candidates is not None,
        "catalogue_revision": policy.catalogue.revision,
        "items": to_json(items),
    }
