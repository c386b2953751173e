"""What a caller should know about their list: where it is not what they asked for."""

from collections.abc import Iterator

from butfor.policy.policy import RecommendedList
from butfor.serving.asking import Asked


def objective_is_unmodelled(recommendation: RecommendedList) -> bool:
    """Whether arm `model` was asked for an objective that its model, if it has one, does not estimate."""
    query, policy, model = recommendation.query, recommendation.policy, recommendation.policy.ranker.model
    is_wanted = query.objective != "outcome" and policy.arm == "model" and query.ranker == "model"
    return is_wanted and not (model and model.incremental)


def notes(asked: Asked, recommendation: RecommendedList) -> Iterator[str]:
    """Most lists have none."""
    query = recommendation.query
    if objective_is_unmodelled(recommendation):
        yield f"no active model estimates {query.objective}, so this is not ranked by it"
    elif recommendation.ranking.objective != query.objective and recommendation.policy.ranker.model:
        yield f"similar_to orders by likeness, so this is not ranked by {query.objective}"

    named = [*(query.rules.filter or ()), *asked.placement.fields.get("filter", ()), *query.rules.same]
    named += *(query.max_per or ()), *query.include
    if named or query.boosts:
        for name in recommendation.policy.eligibility.unknown_names(tuple(named), query.boosts):
            yield f"no item has the attribute {name!r}"
    if asked.request.get("seen_in_part"):
        yield "exclude_seen and only_seen know only this person's latest events: there are too many, or no database"
    if query.similar_to is None and asked.placement.get("same", asked.request):
        yield "there is no similar_to, so same does not apply"
