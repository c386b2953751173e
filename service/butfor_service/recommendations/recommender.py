"""From requests to logged answers."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import Any

from butfor.exploration import Exploration, Shown
from butfor.ids import UNKNOWN
from butfor.model.ranker import Ask, Ranker
from butfor.settings import Arm, Settings
from butfor.storage.log import Entries
from butfor.times import now
from butfor_service import metrics
from butfor_service.activity.activity import Activity, History
from butfor_service.journal.journal import Journal
from butfor_service.live import Controls, Live, Stock
from butfor_service.recommendations.answer import Answer, response
from butfor_service.recommendations.schemas import RecommendationRequest

Requests = Sequence[RecommendationRequest]


class Recommender:
    def __init__(
        self, settings: Settings, live: Live, activity: Activity, journal: Journal, rng: Random
    ) -> None:
        self.settings, self.live, self.activity, self.journal = settings, live, activity, journal
        self.exploration, self.rng = Exploration(settings.epsilon, settings.explore), rng

    async def recommend(self, requests: Requests) -> list[dict[str, Any]]:
        """Assign the arm, find the eligible items, rank, explore, log, answer."""
        controls, stock = self.live.controls, self.live.stock
        arms = [self._arm(request.user_id, controls) for request in requests]
        answers = await self._ranked(requests, arms, controls, stock)
        for answer in answers:
            answer.shown = self._explore(answer)
        if stock.ranker:
            _score(answers, stock.ranker)

        at, experiment = now(), controls.experiment
        entries, bodies = Entries(), []
        for answer in answers:
            items = answer.items(stock)
            row = answer.row(
                stock, items, self.exploration, experiment.name if experiment else None, at
            )
            entries.recommendations.append(row)
            bodies.append(self._annotated(response(row, items), answer, stock))
        if experiment:
            entries.enrolments = [experiment.enrolment(r.user_id, at) for r in requests]
        await self.journal.write(entries)
        _count(answers)
        return bodies

    async def preview(self, request: RecommendationRequest) -> dict[str, Any]:
        """What arm `model` would rank, with nothing explored and nothing logged."""
        stock = self.live.stock
        [answer] = await self._ranked([request], ["model"], self.live.controls, stock)
        answer.shown = _as_ranked(answer.ranked)
        if stock.ranker:
            _score([answer], stock.ranker)
        items = answer.items(stock)
        return self._annotated(
            response(answer.row(stock, items, self.exploration, None, now()), items), answer, stock
        )

    def _arm(self, user_id: str, controls: Controls) -> Arm:
        if controls.state.paused:
            return "baseline"
        if controls.experiment is None:
            return self.settings.default_arm
        return "model" if controls.experiment.aa else controls.experiment.arm_of(user_id)

    async def _ranked(
        self, requests: Requests, arms: Sequence[Arm], controls: Controls, stock: Stock
    ) -> list[Answer]:
        model = stock.ranker.model if stock.ranker and "model" in arms else None
        histories = await self.activity.histories(requests, model, controls.tombstones)
        answers = [
            self._begin(*each, stock) for each in zip(requests, arms, histories, strict=True)
        ]
        if stock.ranker and (asks := [answer.ask for answer in answers if answer.ask]):
            for answer, ranked in zip(
                (a for a in answers if a.ask), stock.ranker.rank(asks), strict=True
            ):
                answer.ranked = ranked
        return answers

    def _begin(
        self, request: RecommendationRequest, arm: Arm, history: History, stock: Stock
    ) -> Answer:
        """Finds the eligible items, and ranks them unless the model is to."""
        given = request.model_dump(exclude_unset=True, exclude_none=True, by_alias=True)
        if history.seen:
            given["seen"] = history.seen
        answer = Answer(request, given, arm, eligible := stock.rules.for_request(given))
        if arm == "holdout":
            return answer
        ids = stock.catalogue.ids
        if arm == "model" and stock.ranker:
            wanted = request.objective or self.settings.objective
            objective = wanted if stock.ranker.model.incremental else "outcome"
            anchor = (
                UNKNOWN if request.similar_to is None else int(ids.find([request.similar_to])[0])
            )
            answer.ranker, answer.ask = (
                "model",
                Ask(history.visitor, eligible, request.k, objective, anchor),
            )
            return answer
        answer.ranked = eligible.among(ids.find(request.baseline or ()))[: request.k]
        only_theirs = arm == "baseline" and request.baseline is not None
        answer.ranker = "baseline" if answer.ranked or only_theirs else "popular"
        if not only_theirs:
            answer.ranked = stock.popular.fill(answer.ranked, eligible, request.k)
        return answer

    def _explore(self, answer: Answer) -> Shown:
        if answer.arm != "model":
            return _as_ranked(answer.ranked)
        return self.exploration.show(answer.ranked, answer.eligible, self.rng)

    def _annotated(self, body: dict[str, Any], answer: Answer, stock: Stock) -> dict[str, Any]:
        wanted = answer.request.objective or self.settings.objective
        if answer.arm == "model" and answer.objective != wanted:
            metrics.OBJECTIVE_FALLBACKS.inc()
            body["note"] = (
                f"no active model estimates the objective {wanted}, so this is not ranked by it"
            )
        if answer.request.explain:
            parts: dict[str, Any] = dict.fromkeys(
                ("outcome", "exposure_shift"), [None] * len(body["items"])
            )
            if answer.ask and stock.ranker:
                parts = stock.ranker.explain(answer.ask.visitor, answer.shown.items)
            for n, item in enumerate(body["items"]):
                item.update((name, values[n]) for name, values in parts.items())
        return body


def _as_ranked(ranked: Sequence[int]) -> Shown:
    return Shown(list(ranked), [1.0] * len(ranked), [False] * len(ranked))


def _score(answers: Sequence[Answer], ranker: Ranker) -> None:
    asked = [(answer, answer.ask) for answer in answers if answer.ask]
    scores = ranker.scores([ask for _, ask in asked], [answer.shown.items for answer, _ in asked])
    for (answer, _), values in zip(asked, scores, strict=True):
        answer.scores = values


def _count(answers: Sequence[Answer]) -> None:
    for labels, count in Counter((a.arm, a.ranker or "none") for a in answers).items():
        metrics.RECOMMENDATIONS.labels(*labels).inc(count)
    uniform = sum(sum(a.shown.explored) for a in answers if len(a.eligible) >= 2 * a.request.k)
    metrics.IMPRESSIONS.labels("uniform").inc(uniform)
    metrics.IMPRESSIONS.labels("control").inc(sum(len(a.shown.items) for a in answers) - uniform)
