"""From requests to logged answers."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any

from butfor.exploration import Exploration
from butfor.settings import Arm, Settings
from butfor.storage.log import Entries
from butfor.times import now
from butfor_service import metrics
from butfor_service.activity.activity import Activity, History
from butfor_service.journal.journal import Journal
from butfor_service.live import Controls, Live, Stock
from butfor_service.recommendations.answer import Answer
from butfor_service.recommendations.schemas import RecommendationRequest

Requests = Sequence[RecommendationRequest]


class Recommender:
    def __init__(self, settings: Settings, live: Live, activity: Activity, journal: Journal, rng: Random) -> None:
        self.settings, self.live, self.activity, self.journal = settings, live, activity, journal
        self.exploration, self.rng = Exploration(settings.epsilon, settings.explore), rng
        self.no_exploration = Exploration(0.0, settings.explore)

    async def recommend(self, requests: Requests) -> list[dict[str, Any]]:
        """Assign the arm, find the eligible items, rank, explore, log, answer."""
        controls, stock = self.live.controls, self.live.stock
        arms = [self._arm(request.user_id, controls) for request in requests]
        answers = await self._begin(requests, arms, controls, stock)
        _rank(answers, stock)
        self._explore(answers, stock)

        at, experiment = now(), controls.experiment
        entries = Entries([answer.row(experiment, at) for answer in answers])
        if experiment:
            entries.enrolments = [experiment.enrolment(each.user_id, at) for each in requests]
        await self.journal.write(entries, at)
        _count(answers)
        return [a.body(row) for a, row in zip(answers, entries.recommendations, strict=True)]

    async def preview(self, request: RecommendationRequest) -> dict[str, Any]:
        """What arm `model` would rank, with nothing explored and nothing logged."""
        stock = self.live.stock
        [answer] = answers = await self._begin([request], ["model"], self.live.controls, stock)
        _rank(answers, stock)
        answer.show(self.no_exploration, self.rng)
        return answer.body(answer.row(None, now()))

    def _arm(self, user_id: str, controls: Controls) -> Arm:
        if controls.state.paused:
            return "baseline"
        if controls.experiment is None:
            return self.settings.default_arm
        return "model" if controls.experiment.aa else controls.experiment.arm_of(user_id)

    async def _begin(self, requests: Requests, arms: Sequence[Arm], controls: Controls, stock: Stock) -> list[Answer]:
        model = stock.ranker.model if stock.ranker and "model" in arms else None
        histories = await self.activity.histories(requests, model, controls.tombstones)
        return [self._answer(*each, stock) for each in zip(requests, arms, histories, strict=True)]

    def _answer(self, request: RecommendationRequest, arm: Arm, history: History, stock: Stock) -> Answer:
        """With its eligible items and, where the model is to rank them, what to ask it."""
        given = request.model_dump(exclude_unset=True, exclude_none=True, by_alias=True)
        if history.seen:
            given["seen"] = history.seen
        wanted = request.objective or self.settings.objective
        answer = Answer(request, given, stock, arm, wanted, stock.rules.for_request(given))
        if arm == "model" and stock.ranker:
            answer.ask = stock.ranker.ask(history.visitor, answer.eligible, request.k, wanted, request.similar_to)
        return answer

    def _explore(self, answers: Sequence[Answer], stock: Stock) -> None:
        for answer in answers:
            answer.show(self.exploration if answer.arm == "model" else self.no_exploration, self.rng)
        changed = [(each, each.ask) for each in answers if each.ask and any(each.shown.explored)]
        if changed and stock.ranker:
            asks, lists = [ask for _, ask in changed], [each.shown.items for each, _ in changed]
            for (answer, _), scores in zip(changed, stock.ranker.scores(asks, lists), strict=True):
                answer.items["score"] = scores


def _rank(answers: Sequence[Answer], stock: Stock) -> None:
    asks = [answer.ask for answer in answers if answer.ask]
    lists = iter(stock.ranker.rank(asks) if stock.ranker else ())
    for answer in answers:
        if answer.ask:
            ranked = next(lists)
            answer.ranker, answer.ranked, answer.scores = "model", ranked.slots, ranked.scores
        elif answer.arm != "holdout":
            answer.ranker, answer.ranked = _without_a_model(answer, stock)


def _without_a_model(answer: Answer, stock: Stock) -> tuple[str, list[int]]:
    request, eligible = answer.request, answer.eligible
    theirs = eligible.among(stock.catalogue.ids.find(request.baseline or ()))[: request.k]
    if answer.arm == "baseline" and request.baseline is not None:
        return "baseline", theirs
    return "baseline" if theirs else "popular", stock.popular.fill(theirs, eligible, request.k)


def _count(answers: Sequence[Answer]) -> None:
    for labels, count in Counter((a.arm, a.ranker or "none") for a in answers).items():
        metrics.series(metrics.RECOMMENDATIONS, *labels).inc(count)
    uniform = sum(sum(a.shown.explored) for a in answers if len(a.eligible) >= 2 * a.request.k)
    control = sum(len(answer.shown.items) for answer in answers) - uniform
    for source, count in ("uniform", uniform), ("control", control):
        if count:
            metrics.series(metrics.IMPRESSIONS, source).inc(count)
    if fallbacks := sum(answer.fell_back for answer in answers):
        metrics.OBJECTIVE_FALLBACKS.inc(fallbacks)
