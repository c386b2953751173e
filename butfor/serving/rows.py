"""A recommendation as the log keeps it."""

from collections.abc import Mapping, Sequence
from typing import Any

from butfor.database.rows import Row, to_json
from butfor.ids import UNKNOWN
from butfor.log.person import Person
from butfor.log.writer import new_id
from butfor.policy.policy import RecommendedList
from butfor.serving.asking import Asked

LoggedItems = Mapping[str, Any]  # the log's column `items`: an array for each field of an item, and what holds for all

ITEM_FIELDS = "item_id", "score", "propensity", "explored"


def shown_items(recommendation: RecommendedList) -> dict[str, Sequence[Any]]:
    """The whole list, with an array for each of ITEM_FIELDS."""
    slate = recommendation.slate
    return {
        "item_id": recommendation.item_ids,
        "score": recommendation.scores,
        "propensity": slate.propensities,
        "explored": slate.explored,
    }


def _logged_items(recommendation: RecommendedList, shown: LoggedItems) -> LoggedItems:
    """The impressions; where it explored, the items that this `displaced`; and the positions that rules filled."""
    query, slate, (_, pool, fixed, _) = recommendation.query, recommendation.slate, recommendation.arrangement
    items = dict(shown)
    if query.reranks:
        items = {name: values[: query.k] for name, values in items.items()} | {"reranked": True}
    elif any(slate.explored):
        items["displaced"] = recommendation.displaced
    if slate.from_shortlist:
        items["from_shortlist"] = True
    if fixed:
        items |= {"fixed": [place + 1 for place in fixed if place < query.k], "pool": len(pool)}
    if pool.boosting:
        factors = pool.boosting.factors.data
        ranked = enumerate(zip(slate.items[: query.k], slate.explored, strict=False), 1)
        chosen = ((position, index) for position, (index, explored) in ranked if index != UNKNOWN and not explored)
        items["boosted"] = [position for position, index in chosen if factors[index] > 1]
    return items


def enrolment_row(asked: Asked, person: Person, at: int) -> Row | None:
    """If this is what brings the person into an experiment."""
    experiment = asked.assigned.experiment
    if experiment is None or experiment.name in person.enrolments:
        return None
    return experiment.enrolment(asked.user.id, asked.assigned.enrolled_as, at, asked.request.get("context"))


def log_row(asked: Asked, recommendation: RecommendedList, shown: LoggedItems) -> Row:
    """All that it takes to learn from this list, and to replay it."""
    request, placement, _, assigned, _ = asked
    query, policy = recommendation.query, recommendation.policy
    model, at = policy.ranker.model, query.at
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
        "pooled": query.rules.within_candidates,
        "catalogue_revision": policy.catalogue.revision,
        "items": to_json(_logged_items(recommendation, shown)),
        "placement_revision": placement.revision,
        "attribution_window": placement.window,
    }
