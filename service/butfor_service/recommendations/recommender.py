"""From requests to logged answers."""

from collections import Counter
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from butfor.experiments.assignment import Assignment
from butfor.log.links import link_row
from butfor.log.writer import LogEntries
from butfor.policy.arms import Policies
from butfor.policy.policy import RecommendedList
from butfor.policy.query import Memo
from butfor.serving.asking import Asked, as_logged, ask
from butfor.serving.controls import Controls
from butfor.serving.notes import objective_is_unmodelled
from butfor.serving.rows import LoggedItems, enrolment_row, log_row, shown_items
from butfor.settings import Arm, Settings
from butfor.times import now
from butfor_service.history.histories import HistoryStore, PersonEvents
from butfor_service.journal.journal import Journal
from butfor_service.monitoring import metrics
from butfor_service.people.linker import Linker, unlinked_guest
from butfor_service.recommendations.attributes import AttributeCache
from butfor_service.recommendations.pages import Page
from butfor_service.recommendations.responses import Body, response
from butfor_service.recommendations.schemas import Visit
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.watcher import Watcher


class Made(NamedTuple):
    """One list of a batch."""

    page: int  # its page's place in the batch
    asked: Asked
    recommendation: RecommendedList
    shown: LoggedItems


class Recommender:
    """Answers one worker's requests for lists and pages. Those that come together are one batch."""

    def __init__(
        self,
        settings: Settings,
        watcher: Watcher,
        histories: HistoryStore,
        linker: Linker,
        journal: Journal,
        describer: AttributeCache,
        rng: Random,
    ) -> None:
        self._default_arm, self._default_objective = settings.default_arm, settings.objective
        self._watcher, self._histories, self._linker, self._journal = watcher, histories, linker, journal
        self._describer, self._rng = describer, rng
        self._pages, self._links = Batcher(self._answer_or_defer), Batcher(self._link)

    async def submit(self, page: Page) -> list[Body]:
        """One page's answers. One that makes a link steps out of its batch to do so, and holds up no other."""
        deferrable = True
        while (bodies := await self._pages.submit((page, deferrable))) is None:
            await self._links.submit(page.visit)
            deferrable = False
        return bodies

    async def _link(self, visits: Sequence[Visit]) -> Sequence[None]:
        at = now()
        rows = [link_row(*pair, at, at) for visit in visits if (pair := visit.link)]
        await self._linker.link(rows, self._watcher.controls, at)
        return [None] * len(visits)

    async def _answer_or_defer(self, jobs: Sequence[tuple[Page, bool]]) -> list[list[Body] | None]:
        controls, pages = self._watcher.controls, [page for page, _ in jobs]
        known = await self._histories.find([page.visit.sent_id for page in pages], controls)
        ready = [
            n
            for n, (page, deferrable) in enumerate(jobs)
            if page.visit.test or not (deferrable and unlinked_guest(page.visit, known[n]))
        ]
        if not ready:
            return [None] * len(jobs)
        bodies = await self.recommend([pages[n] for n in ready], [known[n] for n in ready], controls)
        by_place = dict(zip(ready, bodies, strict=True))
        return [by_place.get(n) for n in range(len(jobs))]

    async def recommend(
        self, pages: Sequence[Page], known: Sequence[PersonEvents], controls: Controls
    ) -> list[list[Body]]:
        """Assign the people their arms, ask the arms' policies, log, answer."""
        policies, visits = self._watcher.policies, [page.visit for page in pages]
        known = await self._linker.with_unstored_links(visits, [each.test for each in visits], known, controls)
        assigned = [
            [controls.assign(person, request.get("placement"), self._default_arm) for request, _ in page.lists]
            for page, (person, _, _) in zip(pages, known, strict=True)
        ]
        wanted = await self._asked(pages, known, assigned, policies, controls)

        made = self._make(wanted, policies, at := now())
        rows = [log_row(*each[1:]) for each in made]
        if real := [n for n, each in enumerate(made) if not visits[each.page].test]:
            enrolments = [row for n in real if (row := enrolment_row(made[n].asked, known[made[n].page].person, at))]
            await self._journal.write(LogEntries([rows[n] for n in real], enrolments), at)
            _count([made[n].recommendation for n in real])

        answers: list[list[Body]] = [[] for _ in pages]
        described = []
        for (page, asked, recommendation, shown), row in zip(made, rows, strict=True):
            answers[page].append(body := response(asked, recommendation, row, shown))
            if recommendation.query.include:
                described.append((recommendation, body, pages[page].is_public))
        if described:
            await self._describer.describe(described)
        return answers

    async def preview(self, page: Page, arm: Arm | None = None) -> Made:
        """The one list of a page, with nothing logged: in its person's real arm, unless another is given."""
        controls, policies, [(request, _)] = self._watcher.controls, self._watcher.policies, page.lists
        [known] = await self._histories.find([page.visit.sent_id], controls)
        assigned = (
            Assignment(arm) if arm else controls.assign(known.person, request.get("placement"), self._default_arm)
        )
        return self._make(await self._asked([page], [known], [[assigned]], policies, controls), policies, now())[0]

    async def _asked(
        self,
        pages: Sequence[Page],
        known: Sequence[PersonEvents],
        assigned: Sequence[Sequence[Assignment]],
        policies: Policies,
        controls: Controls,
    ) -> list[list[Asked]]:
        """Each page's lists, with what is known of its person."""
        ids = [page.visit.sent_id for page in pages]
        visible = [
            each.alone(id_) if page.unproven else each for page, each, id_ in zip(pages, known, ids, strict=True)
        ]
        users = await self._histories.users(ids, visible, policies.models, controls, policies.catalogue)
        lists = [(n, *each) for n, page in enumerate(pages) for each in page.lists]
        askers = [users[n] for n, _, _ in lists]
        seen = await self._histories.seen(askers, [p.excluded_types(request) for _, request, p in lists])
        only = await self._histories.seen(askers, [p.get("only_seen", request, ()) for _, request, p in lists])
        wanted: list[list[Asked]] = [[] for _ in pages]
        memos = [Memo() for _ in pages]
        for (n, request, placement), *found in zip(lists, seen, only, strict=True):
            logged = as_logged(request, found[0], found[1], policies.catalogue)
            wanted[n].append(Asked(logged, placement, users[n], assigned[n][len(wanted[n])], memos[n]))
        return wanted

    def _make(self, wanted: Sequence[Sequence[Asked]], policies: Policies, at: int) -> list[Made]:
        """All the pages' first lists together, then their second, and so on."""
        made, taken = [], [list[str]() for _ in wanted]
        for turn in range(max(map(len, wanted))):
            pages = [n for n, lists in enumerate(wanted) if turn < len(lists)]
            asked = [_excluding(wanted[n][turn], taken[n]) for n in pages]
            for n, each, found in zip(
                pages, asked, ask(policies, asked, at, self._default_objective, self._rng), strict=True
            ):
                made.append(Made(n, each, found, shown := shown_items(found)))
                taken[n] += policies.catalogue.meant_by(shown["item_id"]) if found.query.reranks else shown["item_id"]
        return made


def _excluding(asked: Asked, item_ids: Sequence[str]) -> Asked:
    if not item_ids:
        return asked
    return asked._replace(request={**asked.request, "exclude": [*asked.request.get("exclude", ()), *item_ids]})


def _count(recommendations: Sequence[RecommendedList]) -> None:
    for labels, count in Counter((each.policy.arm, each.ranking.ranker or "none") for each in recommendations).items():
        metrics.series(metrics.RECOMMENDATIONS, *labels).inc(count)
    exploring = [each for each in recommendations if any(each.slate.explored)]
    shortlist = sum(each.slate.from_shortlist for each in exploring)
    uniform = sum(sum(each.slate.explored) for each in exploring if each.is_uniform)
    control = sum(min(len(each.slate.items), each.query.k) for each in recommendations) - uniform - shortlist
    for source, count in ("uniform", uniform), ("shortlist", shortlist), ("control", control):
        if count:
            metrics.series(metrics.IMPRESSIONS, source).inc(count)
    if fallbacks := sum(map(objective_is_unmodelled, recommendations)):
        metrics.OBJECTIVE_FALLBACKS.inc(fallbacks)
