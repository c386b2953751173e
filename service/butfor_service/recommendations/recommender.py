"""From requests to logged answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any

from butfor.database.rows import Row
from butfor.experiments.assignment import Assignment
from butfor.log.links import link_row
from butfor.log.person import Person
from butfor.log.writer import Entries
from butfor.policy.arms import Policies
from butfor.policy.grouping import in_groups
from butfor.policy.policy import NO_EXPLORATION, Policy, Recommendation
from butfor.policy.query import Query
from butfor.reports.experiments import Variant
from butfor.settings import Settings
from butfor.times import now
from butfor_service.history.histories import Histories, Known
from butfor_service.journal.journal import Journal
from butfor_service.monitoring import metrics
from butfor_service.people.linker import Linker, unlinked_guest
from butfor_service.recommendations.responses import objective_is_unmodelled, response
from butfor_service.recommendations.rows import log_row, logged_items, logged_request, unaliased
from butfor_service.recommendations.schemas import RecommendationRequest
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.controls import Controls
from butfor_service.runtime.watcher import Watcher

Body = dict[str, Any]  # of an answer
Answer = tuple[dict[str, Any], Recommendation]  # a request as the log keeps it, and what its policy made of it


class Recommender:
    """Answers one worker's requests for recommendations. Those that come together are one batch."""

    def __init__(
        self, settings: Settings, watcher: Watcher, histories: Histories, linker: Linker, journal: Journal, rng: Random
    ) -> None:
        self._default_arm, self._default_objective = settings.default_arm, settings.objective
        self._watcher, self._histories, self._linker, self._journal = watcher, histories, linker, journal
        self._rng, self._lists, self._links = rng, Batcher(self._answer_or_defer), Batcher(self._link)

    async def submit(self, request: RecommendationRequest) -> Body:
        """One request's answer. One that makes a link steps out of its batch to do so, and holds up no other."""
        deferrable = True
        while (body := await self._lists.submit((request, deferrable))) is None:
            await self._links.submit(request)
            deferrable = False
        return body

    async def _link(self, requests: Sequence[RecommendationRequest]) -> Sequence[None]:
        at = now()
        rows = [link_row(*pair, at, at) for request in requests if (pair := request.link)]
        await self._linker.link(rows, self._watcher.controls, at)
        return [None] * len(requests)

    async def _answer_or_defer(self, jobs: Sequence[tuple[RecommendationRequest, bool]]) -> list[Body | None]:
        controls, requests = self._watcher.controls, [request for request, _ in jobs]
        known = await self._histories.find([request.sent_id for request in requests], controls)
        ready = [
            n
            for n, (request, deferrable) in enumerate(jobs)
            if request.test or not (deferrable and unlinked_guest(request, known[n]))
        ]
        if not ready:
            return [None] * len(jobs)
        bodies = await self.recommend([requests[n] for n in ready], [known[n] for n in ready], controls)
        by_place = dict(zip(ready, bodies, strict=True))
        return [by_place.get(n) for n in range(len(jobs))]

    async def recommend(
        self, requests: Sequence[RecommendationRequest], known: Sequence[Known], controls: Controls
    ) -> list[Body]:
        """Assign the people their arms, ask the arms' policies, log, answer."""
        policies = self._watcher.policies
        known = await self._linker.with_unstored_links(requests, [each.test for each in requests], known, controls)
        people = [each.person for each in known]
        assigned = [
            controls.assign(person, request.placement, self._default_arm)
            for person, request in zip(people, requests, strict=True)
        ]
        answers = await self._ask(requests, known, assigned, [_policy(policies, each) for each in assigned], controls)

        at, recommendations = now(), [recommendation for _, recommendation in answers]
        items = list(map(logged_items, recommendations))
        rows = [log_row(*answers[n], items[n], assigned[n], at) for n in range(len(requests))]
        if real := [n for n, request in enumerate(requests) if not request.test]:
            enrolments = [row for n in real if (row := _enrolment(requests[n], people[n], assigned[n], at))]
            await self._journal.write(Entries([rows[n] for n in real], enrolments), at)
            _count([recommendations[n] for n in real])
        return list(map(response, recommendations, rows, items))

    async def preview(self, request: RecommendationRequest) -> Recommendation:
        """What arm `model` would rank, with nothing explored and nothing logged."""
        controls, policy = self._watcher.controls, self._watcher.policies.of_arm("model")
        known = await self._histories.find([request.sent_id], controls)
        unexplored = replace(policy, exploration=NO_EXPLORATION)
        [(_, recommendation)] = await self._ask([request], known, [Assignment("model")], [unexplored], controls)
        return recommendation

    async def _ask(
        self,
        requests: Sequence[RecommendationRequest],
        known: Sequence[Known],
        assigned: Sequence[Assignment],
        policies: Sequence[Policy],
        controls: Controls,
    ) -> list[Answer]:
        """Make each request a query, with what is known of its person, and put it to its policy."""
        at, models = now(), {policy.ranker.model for policy in policies if policy.ranker.model}
        ids, catalogue = [request.sent_id for request in requests], policies[0].catalogue
        users = await self._histories.users(ids, known, models, controls, catalogue)
        seen = await self._histories.seen(users, [request.exclude_seen or () for request in requests])
        only = await self._histories.seen(users, [request.only_seen or () for request in requests])
        logged = list(map(logged_request, requests, seen, only))
        if len(catalogue.aliases):
            logged = [unaliased(request, catalogue) for request in logged]
        queries = [
            _under(each.variant, Query.of(request, user, at, self._default_objective))
            for request, user, each in zip(logged, users, assigned, strict=True)
        ]
        recommendations = in_groups(
            policies, lambda policy, places: policy.recommend([queries[n] for n in places], self._rng)
        )
        return list(zip(logged, recommendations, strict=True))


def _policy(policies: Policies, assigned: Assignment) -> Policy:
    version = assigned.variant.model if assigned.variant else None
    return policies.of_version(version) if version else policies.of_arm(assigned.arm)


def _under(variant: Variant | None, query: Query) -> Query:
    """A variant's objective wins over the request's, or it would differ in nothing."""
    return query._replace(objective=variant.objective) if variant and variant.objective else query


def _enrolment(request: RecommendationRequest, person: Person, assigned: Assignment, at: int) -> Row | None:
    if assigned.experiment is None or assigned.experiment.name in person.enrolments:
        return None
    return assigned.experiment.enrolment(request.sent_id, assigned.enrolled_as, at, request.context)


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
