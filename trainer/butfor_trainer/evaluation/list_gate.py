"""The gate's look at whole lists, which needs no explored impression.

A few people's newest events are kept from the new version. The active one was trained before they came, so neither
has seen them, and both are asked for the lists that these people would have got.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from butfor.arrays import Bools, Ints
from butfor.model.model import Model
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.policy import Policy
from butfor.policy.query import DEFAULT_K, Query, Shopper
from butfor.reports.quality import Verdict
from butfor.statistics.clustered import clustered_mean
from butfor.times import FOREVER
from butfor_trainer.data.dataset import Dataset, Events, Pairs
from butfor_trainer.data.past import PastEvents
from butfor_trainer.evaluation.gate import FEWEST_USERS, SKILL_FROM, WORSE_FROM
from butfor_trainer.evaluation.questions import Questions, distinct_items, lists_by
from butfor_trainer.organic.cuts import draw_cuts

MOST_PEOPLE, MOST_QUESTIONS = 1000, 3000
LISTS_FOR_COVERAGE = 500
NARROW = 1 / 3  # of the items that the active version shows


@dataclass(frozen=True)
class NewestEvents:
    """The events of some people that were logged after the active version was trained."""

    people: Ints
    since: int
    questions: Questions

    @classmethod
    def of(cls, dataset: Dataset, past: PastEvents, since: int) -> Self:
        """Of a tenth of the people who have any, or up to a third if they are few. If they are too few, of nobody."""
        timeline, rng = past.timeline, np.random.default_rng(len(past.timeline))  # other people in each round
        events, rows = timeline.events, dataset.impressions
        # A rewarded impression stays in the training data, and so its event would not be news.
        news = (
            (events.logged_at > since)
            & ~events.prompted
            & ~events.among(Pairs.joined(rows[rows.reward]).all_gathered())
        )
        news &= past.catalogue.available[events.item]
        people = rng.permutation(np.unique(events.user[news & ~timeline.people.starts]))
        count = min(max(len(people) // 10, min(len(people) // 3, 100)), MOST_PEOPLE)
        people = people[: count * (count >= FEWEST_USERS)]
        cuts = draw_cuts(timeline, news & np.isin(events.user, people), MOST_QUESTIONS, rng)
        return cls(people, since, Questions.at(cuts[cuts.cut > cuts.first], past, DEFAULT_K, news))

    def among(self, events: Events) -> Bools:
        """Which of these are they."""
        return np.isin(events.user, self.people) & (events.logged_at > self.since)


def list_verdict(new: Model, active: Model, newest: NewestEvents, past: PastEvents) -> Verdict | None:
    """None if the lists give no ground for one."""
    eligibility, questions = Eligibility(past.catalogue), newest.questions
    policies = [Policy("model", eligibility, ModelRanker(each, past.catalogue, past.content)) for each in (new, active)]
    rival, people = f"version {active.version}", len(np.unique(questions.people))
    verdict = None
    if people >= FEWEST_USERS:
        ours, theirs = (questions.marks(lists_by(policy, questions.queries)) for policy in policies)
        gain, error = clustered_mean(ours.ndcg - theirs.ndcg, questions.people)
        figures = f"NDCG@{DEFAULT_K} {ours.ndcg.mean():.3f} against {theirs.ndcg.mean():.3f}"
        on = f"on the newest events of {people:,} people: {figures}"
        if gain < -WORSE_FROM * error - 1e-9:
            return Verdict(outcome="worse", reason=f"clearly worse than {rival} {on}")
        by_chance = np.array([len(each) for each in questions.answers]) * min(
            DEFAULT_K / len(eligibility.available.indices), 1
        )
        skill, skill_error = clustered_mean(ours.hits - by_chance, questions.people)
        if skill > SKILL_FROM * skill_error + 1e-9:
            verdict = Verdict(outcome="passed", reason=f"beats chance, and is no worse than {rival}, {on}")
            if gain > WORSE_FROM * error:
                return verdict

    queries = _present_queries(past)
    shown, before = (distinct_items(lists_by(policy, queries)) for policy in policies)
    if shown < NARROW * before:
        reason = (
            f"its lists for {len(queries):,} people show only {shown:,} items, where those of {rival} show {before:,}"
        )
        return Verdict(outcome="worse", reason=reason)
    return verdict


def _present_queries(past: PastEvents) -> list[Query]:
    """As of now, for people drawn by how much they have done, so that one-time visitors do not crowd out the rest."""
    users = np.unique(np.random.default_rng(0).permutation(past.timeline.events.user)[:LISTS_FOR_COVERAGE])
    histories = past.histories(past.timeline.before(users, np.full(len(users), FOREVER)))
    return [
        Query(Shopper(past.users[user], history), past.until) for user, history in zip(users, histories, strict=True)
    ]
