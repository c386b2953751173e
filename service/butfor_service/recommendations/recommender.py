"""From requests to logged answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from butfor.log.writer import Entries
from butfor.policy.grouping import in_groups
from butfor.policy.policy import NO_EXPLORATION, Policy, Recommendation
from butfor.policy.query import Query, User
from butfor.settings import Settings
from butfor.times import now
from butfor_service.history.histories import Histories
from butfor_service.journal.journal import Journal
from butfor_service.monitoring import metrics
from butfor_service.recommendations.responses import objective_is_unmodelled, response
from butfor_service.recommendations.rows import log_row, logged_items, logged_request
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.controls import Controls
from butfor_service.runtime.watcher import Watcher

Answer = tuple[dict[str, Any], Recommendation]  # a request as the log keeps it, and what its policy made of it


class Recommender:
    """Answers one worker's requests for recommendations. Those that come together are one batch."""

    def __init__(
        self, settings: Settings, watcher: Watcher, histories: Histories, journal: Journal, rng: Random
    ) -> None:
        self._default_arm, self._default_objective = settings.default_arm, settings.objective
        self._watcher, self._histories, self._journal, self._rng = watcher, histories, journal, rng
        self.submit = Batcher(self.recommend).submit

    async def recommend(self, requests: Sequence[RecommendationRequest]) -> list[dict[str, Any]]:
        """Assign the arms, ask their policies, log, answer."""
        controls, policies = self._watcher.controls, self._watcher.policies
        assigned = [policies.of_arm(controls.arm_of(request.user_id, self._default_arm)) for request in requests]
        answers = await self._ask(requests, assigned, controls)

        at, experiment = now(), controls.experiment
        items = [logged_items(recommendation) for _, recommendation in answers]
        rows = [log_row(*answer, each, experiment, at) for answer, each in zip(answers, items, strict=True)]
        recommendations = [recommendation for _, recommendation in answers]
        if real := [n for n, request in enumerate(requests) if not request.test]:
            enrolments = [experiment.enrolment(requests[n].user_id, at) for n in real] if experiment else []
            await self._journal.write(Entries([rows[n] for n in real], enrolments), at)
            _count([recommendations[n] for n in real])
        return list(map(response, recommendations, rows, items))

    async def preview(self, request: RecommendationRequest) -> Recommendation:
        """What arm `model` would rank, with nothing explored and nothing logged."""
        policy = replace(self._watcher.policies.of_arm("model"), exploration=NO_EXPLORATION)
        [(_, recommendation)] = await self._ask([request], [policy], self._watcher.controls)
        return recommendation

    async def _ask(
        self, requests: Sequence[RecommendationRequest], policies: Sequence[Policy], controls: Controls
    ) -> list[Answer]:
        """Make each request a query, with what is known of its user, and put it to its policy."""
        at, user_ids = now(), [request.user_id for request in requests]
        models = {policy.ranker.model for policy in policies if policy.ranker.model}
        seen_types = [request.exclude_seen or () for request in requests]
        only_types = [request.only_seen or () for request in requests]
        if models or any(seen_types) or any(only_types):
            users = await self._histories.users(user_ids, models, controls, at)
        else:
            users = [User(user_id) for user_id in user_ids]
        seen, only = await self._histories.seen(users, seen_types), await self._histories.seen(users, only_types)
        logged = list(map(logged_request, requests, seen, only))
        queries = [
            Query.of(request, user, at, self._default_objective) for request, user in zip(logged, users, strict=True)
        ]
        recommendations = in_groups(
            policies, lambda policy, places: policy.recommend([queries[n] for n in places], self._rng)
        )
        return list(zip(logged, recommendations, strict=True))


def _count(recommendations: Sequence[Recommendation]) -> None:
    for labels, count in Counter((each.policy.arm, each.ranking.ranker or "none") for each in recommendations).items():
        metrics.series(metrics.RECOMMENDATIONS, *labels).inc(count)
    shortlist = sum(each.slate.from_shortlist for each in recommendations)
    among_all = (
        each for each in recommendations if each.eligible >= 2 * each.query.k and not each.slate.from_shortlist
    )
    uniform = sum(sum(each.slate.explored) for each in among_all)
    control = sum(len(each.slate.items) for each in recommendations) - uniform - shortlist
    for source, count in ("uniform", uniform), ("shortlist", shortlist), ("control", control):
        if count:
            metrics.series(metrics.IMPRESSIONS, source).inc(count)
    if fallbacks := sum(map(objective_is_unmodelled, recommendations)):
        metrics.OBJECTIVE_FALLBACKS.inc(fallbacks)
