"""From a page's queries to logged answers: the part of a request's way that waits on Redis and the database.

A batch starts as soon as fewer than BATCHES_AT_ONCE are under way, with up to LARGEST_BATCH of the requests that are
waiting. There is no timer, so a lone request does not wait. For each batch, the `Recommender`:

1. finds each person, by the id that was sent and its links, with their latest events: from Redis, or else the database;
2. builds their history, and looks up the items of `exclude_seen` and `only_seen`;
3. calls `make_lists`, in `butfor/serving/lists.py`, which assigns the arms and asks their policies;
4. writes the lists and any enrolments to the journal, which returns once they are durable: in the database, or while
   that is down in a spool on disk. A `test` request is not logged;
5. only then builds the answers, from the logged rows, and adds the attributes of `include`.

The `Watcher` holds this worker's current view of the database: every arm's policy over the catalogue and the models,
and the `Controls`. Those are the pause, the active model version, the experiments, the placements and the erasures.

One human passes through five types here, and a variable that holds one always has the same name:

- `visit`, a `Visit`: not yet a person, but the request's fields that say who is asking, with the ids as they were sent;
- `person`, a `Person`: all the ids that are linked to the one sent, and their enrolments, which decide the arm;
- `person_events`, a `PersonEvents`: that `Person` with the latest events of each id, as step 1 finds them;
- `user`, a `Shopper`: what a policy may know of them, which is their ids, attributes and the history built in step 2;
- `visitor`, a `Visitor`: the `Person` and the `Shopper` together with the page's queries, as `make_lists` takes them.
"""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from butfor.catalogue.catalogue import Catalogue
from butfor.log.links import link_row
from butfor.policy.arms import Policies
from butfor.policy.query import Memo
from butfor.serving.controls import Controls
from butfor.serving.lists import AssignArm, ServedList, Visitor, always_in_arm, log_entries, make_lists, with_seen_items
from butfor.settings import Arm, Settings
from butfor.times import now
from butfor_service.history.histories import HistoryStore, PersonEvents
from butfor_service.journal.journal import Journal
from butfor_service.people.linker import Linker, unlinked_guest_id
from butfor_service.recommendations.attributes import AnswerToDescribe, AttributeCache
from butfor_service.recommendations.counting import count_lists
from butfor_service.recommendations.pages import Page
from butfor_service.recommendations.public import with_bounded_seen_items
from butfor_service.recommendations.responses import Body, build_response
from butfor_service.recommendations.schemas import Visit
from butfor_service.runtime.batching import Batcher
from butfor_service.runtime.watcher import Watcher

BATCHES_AT_ONCE = 2  # so that one is ranked while the other waits for Redis or Postgres


class _WaitingPage(NamedTuple):
    """A page that waits for its batch."""

    page: Page
    has_linked: bool = False  # whether it has already stepped out of a batch, to link its two ids


class _IdentifiedPage(NamedTuple):
    """A page, with the person whose id it came with and their latest events."""

    page: Page
    person_events: PersonEvents


class Recommender:
    """The part of a worker that answers requests for lists and pages, a batch at a time."""

    def __init__(
        self,
        settings: Settings,
        watcher: Watcher,
        histories: HistoryStore,
        linker: Linker,
        journal: Journal,
        attribute_cache: AttributeCache,
        rng: Random,
    ) -> None:
        self._default_arm = settings.default_arm
        self._watcher = watcher
        self._histories = histories
        self._linker = linker
        self._journal = journal
        self._attribute_cache = attribute_cache
        self._rng = rng
        self._pages = Batcher(self._identify_and_answer, at_once=BATCHES_AT_ONCE)
        self._links = Batcher(self._link)

    async def recommend(self, page: Page) -> list[Body]:
        """Make a page's lists, log them durably, and return the JSON answer for each.

        A page that brings a new pair of an anonymous id and a user's id first steps out of its batch to link them, so
        that it holds up no other page.
        """
        waiting = _WaitingPage(page)
        while (answers := await self._pages.submit(waiting)) is None:
            await self._links.submit(page.visit)
            waiting = _WaitingPage(page, has_linked=True)
        return answers

    async def preview(self, page: Page, arm: Arm | None = None) -> ServedList:
        """Make the list of a page that has only one, and log nothing.

        The list is made in the arm that the person would really be served in, unless `arm` is given.
        """
        controls = self._watcher.controls
        policies = self._watcher.policies
        [person_events] = await self._histories.find_people([page.visit.sent_id], controls)
        visitors = await self._as_visitors([_IdentifiedPage(page, person_events)], controls, policies)
        assign = always_in_arm(arm) if arm else self._by_experiments(controls)
        [[served]] = make_lists(visitors, policies, assign=assign, at=now(), rng=self._rng)
        return served

    async def _identify_and_answer(self, batch: Sequence[_WaitingPage]) -> list[list[Body] | None]:
        """Find each page's person, and answer the pages. One that must first link its ids gets None instead."""
        controls = self._watcher.controls
        looked_up = await self._histories.find_people([waiting.page.visit.sent_id for waiting in batch], controls)
        ready: dict[int, _IdentifiedPage] = {}  # by place in the batch
        for place, ((page, has_linked), person_events) in enumerate(zip(batch, looked_up, strict=True)):
            if has_linked or page.visit.test or not unlinked_guest_id(page.visit, person_events):
                ready[place] = _IdentifiedPage(page, person_events)
        answers = await self._serve_pages(list(ready.values()), controls) if ready else []
        answers_by_place = dict(zip(ready, answers, strict=True))
        return [answers_by_place.get(place) for place in range(len(batch))]

    async def _serve_pages(self, batch: Sequence[_IdentifiedPage], controls: Controls) -> list[list[Body]]:
        """Build the people's histories, make their lists, log those, and then build each page's answers."""
        policies = self._watcher.policies
        batch = await self._with_unstored_links(batch, controls)
        visitors = await self._as_visitors(batch, controls, policies)

        at = now()
        lists_by_page = make_lists(visitors, policies, assign=self._by_experiments(controls), at=at, rng=self._rng)

        to_log = [
            served if page.network is None else served._replace(row={**served.row, "network": page.network})
            for (page, _), lists in zip(batch, lists_by_page, strict=True)
            for served in lists
            if not served.recommendation.query.is_test
        ]
        if to_log:
            await self._journal.write(log_entries(to_log), at)
            count_lists([served.recommendation for served in to_log])

        answers_by_page = []
        to_describe = []
        for (page, _), lists in zip(batch, lists_by_page, strict=True):
            answers = []
            for served in lists:
                answer = build_response(served)
                answers.append(answer)
                if served.recommendation.query.include:
                    to_describe.append(AnswerToDescribe(served.recommendation, answer, page.is_public))
            answers_by_page.append(answers)
        if to_describe:
            await self._attribute_cache.describe(to_describe)
        return answers_by_page

    def _by_experiments(self, controls: Controls) -> AssignArm:
        return partial(controls.assign, default=self._default_arm)

    async def _as_visitors(
        self, batch: Sequence[_IdentifiedPage], controls: Controls, policies: Policies
    ) -> list[Visitor]:
        """Build each person's history and attributes, and look up the items that their queries' rules ask for.

        A caller who has proven only an anonymous id gets the history of that id alone.
        """
        sent_ids = [page.visit.sent_id for page, _ in batch]
        visible = [
            person_events.alone(page.visit.sent_id) if page.is_unproven else person_events
            for page, person_events in batch
        ]
        users = await self._histories.build_shoppers(
            sent_ids, visible, policies.models, controls=controls, catalogue=policies.catalogue
        )
        visitors = [
            Visitor(person_events.person, user, page.queries, memo=Memo())
            for (page, person_events), user in zip(batch, users, strict=True)
        ]
        visitors = await self._with_seen_items(visitors, policies.catalogue)
        return [
            with_bounded_seen_items(visitor, policies.catalogue, is_guest=page.is_unproven)
            if page.is_public
            else visitor
            for (page, _), visitor in zip(batch, visitors, strict=True)
        ]

    async def _with_seen_items(self, visitors: list[Visitor], catalogue: Catalogue) -> list[Visitor]:
        """Give the visitors' queries the items that their `exclude_seen` and `only_seen` find."""
        rules = [query.rules for visitor in visitors for query in visitor.queries]
        types_to_exclude = [rule.exclude_seen for rule in rules]
        types_to_allow = [rule.only_seen for rule in rules]
        if not (any(types_to_exclude) or any(types_to_allow)):
            return visitors
        users = [visitor.user for visitor in visitors for _ in visitor.queries]
        seen = iter(await self._histories.find_seen_items(users, types_to_exclude))
        only = iter(await self._histories.find_kept_items(users, types_to_allow, catalogue))
        completed = []
        for visitor in visitors:
            queries = [with_seen_items(query, seen=next(seen), only=next(only)) for query in visitor.queries]
            completed.append(visitor._replace(queries=queries))
        return completed

    async def _link(self, visits: Sequence[Visit]) -> Sequence[None]:
        """Log, durably, that each visit's anonymous id belongs to its user."""
        at = now()
        rows = [link_row(*visit.link, timestamp=at, received_at=at) for visit in visits if visit.link]
        await self._linker.link(rows, self._watcher.controls, at)
        return [None] * len(visits)

    async def _with_unstored_links(self, batch: Sequence[_IdentifiedPage], controls: Controls) -> list[_IdentifiedPage]:
        """Treat each page's two ids as linked, where a test request or an outage has kept that link out of the log."""
        visits = [page.visit for page, _ in batch]
        looked_up = await self._linker.with_unstored_links(
            visits, [visit.test for visit in visits], [person_events for _, person_events in batch], controls=controls
        )
        return [_IdentifiedPage(page, person_events) for (page, _), person_events in zip(batch, looked_up, strict=True)]
