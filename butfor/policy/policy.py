"""The one policy, which turns queries into lists.

Serving, the console's preview, campaigns, `ope`, `backtest` and the gate all call `Policy.recommend`, so the same query
gets the same list everywhere. A whole batch of queries takes each step together:

    Query → eligible → plan → retrieve → features → score → select → explore
                              └─ one `Candidates` value ─┘

- eligible (`eligibility.py`): the available items that pass the filters, candidates, exclusions and `differs`.
- plan (`plan_list`, in `selection.py`): which places are fixed, as by pins, and how many items the others need.
- retrieve, features, score (`model_ranker.py`): a few hundred promising items at most, and each one's score by the
  objective. They come from the vector index and from the *organic model*, which predicts from a person's history what
  they would turn to next with no recommendation. With no model, `baseline_ranker.py` offers the caller's list, popular
  items or the user's latest.
- select (`selection.py`): boosts, variety, the cut to k, caps, pins and the blend of mode `rerank`. None is random.
- explore (`exploration.py`): a small share of lists get a random item, or are *trials*, which are other lists
  that were selected in the same way by another order. Every item gets its exact propensity.

The caller logs the result: see `butfor/serving/lists.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, TypeVar

from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.groups import GROUP
from butfor.ids import UNKNOWN
from butfor.policy.candidates import ListPlan
from butfor.policy.capped_pools import CappedPools
from butfor.policy.caps import Vacancies
from butfor.policy.eligibility import Eligibility
from butfor.policy.exploration import Exploration, Slate
from butfor.policy.grouping import update_where
from butfor.policy.ordering import Ranking, rank
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, ItemsToScore, Ranker, Scores
from butfor.policy.selection import plan_list, select, shown_pins, usable_trials
from butfor.settings import Arm

Value = TypeVar("Value")

NO_EXPLORATION = Exploration(0.0, "slot")
FURTHER_UNDER_CAPS = 4  # shortlists are made from this many times their length of ranked items, as not all will fit
FAIR_SHARE = 0.9  # of the eligible items, which caps must leave to a draw for it to stand for them all


class RecommendedList(NamedTuple):
    """A policy's answer to one query: the list as it is shown, and how it came about."""

    query: Query  # with only the rules that were in force
    policy: "Policy"
    ranking: Ranking  # before exploration
    slate: Slate  # as shown; an item that only keeps its place in a reranked list is UNKNOWN
    item_ids: list[str]  # of the slate's items; reranked ones have the ids that the caller sent
    scores: Scores  # of the slate's items
    explanation: Explanation | None  # if the query asked for one
    trials: Sequence[Sequence[int]] = ()  # the other lists that could have been drawn, each like `ranking.items`
    has_capped_draw: bool = False  # whether caps keep some eligible items from being drawn for some of its places

    @property
    def eligible(self) -> int:
        """The number of items that passed the query's rules."""
        return len(self.ranking.plan.eligible)

    @property
    def displaced(self) -> list[str]:
        """The ids of the ranked items that exploration left out of the list."""
        return self.policy.catalogue.ids.take([index for index in self.ranking.items if index not in self.slate.items])

    @property
    def possible_lists(self) -> list[list[str]]:
        """The item ids of the ranked list and then of each trial, with the pinned items in their places."""
        ids = self.policy.catalogue.ids
        lists = []
        for free_items in self.ranking.items, *self.trials:
            items = _with_fixed_places(free_items, self.ranking.plan)
            lists.append(self.item_ids if items == self.slate.items else ids.take(items))
        return lists

    @property
    def ranked_ids(self) -> list[str | None]:
        """The id at each of the ranked list's first k places, or None where a reranked item only keeps its place."""
        ids = self.policy.catalogue.ids
        items = _with_fixed_places(self.ranking.items, self.ranking.plan)[: self.query.k]
        return [None if index == UNKNOWN else ids[index] for index in items]

    @property
    def is_drawn_from_part(self) -> bool:
        """Whether caps kept so many items out of this list's draw that it is no fair sample of the eligible ones."""
        return 0 < self.slate.pool_size < FAIR_SHARE * len(self.ranking.plan.pool)

    @property
    def is_uniform(self) -> bool:
        """Whether a random draw for this list counts as uniform exposure.

        It does if the draw was among all the eligible items that fit its place and are not pinned, and those were at
        least twice as many as the places that the draw could fill.
        """
        places = len(self.ranking.items) - self.ranking.behind
        return self.slate.pool_size >= 2 * places and not self.slate.from_shortlist


@dataclass(frozen=True, eq=False)
class Policy:
    """One arm's way of making lists from one catalogue."""

    arm: Arm
    eligibility: Eligibility
    ranker: Ranker
    exploration: Exploration = NO_EXPLORATION

    @property
    def catalogue(self) -> Catalogue:
        """The catalogue that this policy's lists are made from, and that its item indices refer to."""
        return self.eligibility.catalogue

    def recommend(self, queries: Sequence[Query], rng: Random) -> list[RecommendedList]:
        """Return a list for each query: find its eligible items, retrieve and score candidates, select, and explore.

        `rng` makes the random draws of exploration. Nothing is logged here.
        """
        eligibility = self.eligibility
        queries = [self._with_rules_in_force(query) for query in queries]
        eligible = eligibility.for_queries(queries)
        has_trials = self.exploration.trials > 0
        plans = [
            plan_list(query, items, eligibility, with_trials=has_trials and query.explore)
            for query, items in zip(queries, eligible, strict=True)
        ]
        lists = [self._explore(ranking, rng) for ranking in select(plans, self.ranker, eligibility)]
        update_where(lists, _has_explored, self._score_again)  # replaces those members of `lists` in place
        return lists

    def pinned_ids(self, query: Query) -> list[str]:
        """Return the ids of the items that a query's pins would put in its list, without making that list."""
        if not query.pins:
            return []
        query = self._with_rules_in_force(query)
        plan = plan_list(query, self.eligibility.for_query(query), self.eligibility)
        return self.catalogue.ids.take(plan.pinned)

    def exploration_for(self, query: Query) -> Exploration:
        """Return how a query's list explores: as this policy's lists do, or never if the query turns that off."""
        return self.exploration if query.explore else self.exploration.turned_off

    def _with_rules_in_force(self, query: Query) -> Query:
        """Add the rule of groups, and drop the pins and boosts that are outside their period.

        Only arm `model` obeys the rules of order. Another arm obeys that of groups where butfor chooses its items, but
        the caller's own list is what butfor is compared with, and so is not improved.
        """
        caps = query.max_per or {}
        if self.arm != "model":
            query = query._replace(pins=(), boosts=(), max_per=None, variety=0.0)
        if len(self.catalogue.groups.rows) and (self.arm == "model" or query.callers_list is None):
            max_per = {**(query.max_per or {}), GROUP: caps.get(GROUP, 1)}
            query = query._replace(max_per=max_per, rules=query.rules._replace(by_group=GROUP not in caps))
        if not (query.pins or query.boosts):
            return query
        pins = tuple([pin for pin in query.pins if pin.start <= query.at < pin.end])
        boosts = tuple([boost for boost in query.boosts if boost.start <= query.at < boost.end])
        if pins == query.pins and boosts == query.boosts:
            return query
        return query._replace(pins=pins, boosts=boosts)

    def _explore(self, ranking: Ranking, rng: Random) -> RecommendedList:
        """Make the random draw for the free places among the first k, put the fixed places in, and finish the list."""
        plan = ranking.plan
        exploration = self.exploration_for(plan.query)
        shown = ranking.items[: len(ranking.items) - ranking.behind]
        pools = self._capped_pools(plan, shown) if plan.query.max_per and exploration.obeys_caps else None

        def rank_further(count: int) -> Sequence[int]:
            if plan.query.reranks:
                return ranking.items
            wanted = FURTHER_UNDER_CAPS * count if pools else count
            [further] = rank([plan._replace(wanted=wanted, caps=None, with_trials=False)], self.ranker)
            return further.items

        behind = ranking.items[len(shown) :]
        trials = usable_trials(ranking)
        slate = exploration.draw(
            shown, plan.pool, rng, rank_further=rank_further, trials=trials, pools=pools, behind=behind
        )
        for place, index in plan.fixed.items():
            slate.items.insert(place, index)
            slate.propensities.insert(place, 1.0)
            slate.explored.insert(place, False)
        return self._assemble_list(ranking, slate, trials, has_capped_draw=pools is not None)

    def _capped_pools(self, plan: ListPlan, ranked: Sequence[int]) -> CappedPools | None:
        """Return the items that may be drawn for each place of a capped list, or None if its caps allow them all."""
        vacancies = Vacancies(self.catalogue, plan.query.max_per or {}, ranked, pinned=shown_pins(plan))
        if not (ranked and vacancies.by_value):
            return None
        pools = CappedPools(plan.pool, vacancies, self.eligibility)
        return pools if min(pools.sizes) < len(plan.pool) else None

    def _assemble_list(
        self, ranking: Ranking, slate: Slate, trials: Sequence[Sequence[int]], *, has_capped_draw: bool
    ) -> RecommendedList:
        """Build the finished list from a slate, with its item ids, any explanation, and the ranking's scores."""
        query = ranking.plan.query
        item_ids = self._ids_as_sent(query, slate) if query.reranks else self.catalogue.ids.take(slate.items)
        explanation = None
        if query.explain:
            fields = self.ranker.explain(query, _known_items(slate))
            explanation = {name: _by_place(values, slate) for name, values in fields.items()}
        return RecommendedList(
            query,
            policy=self,
            ranking=ranking,
            slate=slate,
            item_ids=item_ids,
            scores=_ranked_scores(ranking),
            explanation=explanation,
            trials=trials,
            has_capped_draw=has_capped_draw,
        )

    def _ids_as_sent(self, query: Query, slate: Slate) -> list[str]:
        """Return the ids of a reranked slate's items as the caller sent them, which may be aliases."""
        sent_ids = query.callers_list or ()
        indices = self.catalogue.ids.find(self.catalogue.resolve_aliases(sent_ids)).tolist()
        first_ids = dict(zip(reversed(indices), reversed(sent_ids), strict=True))
        return [sent_ids[place] if index == UNKNOWN else first_ids[index] for place, index in enumerate(slate.items)]

    def _score_again(self, lists: Sequence[RecommendedList]) -> list[RecommendedList]:
        """Give the lists that exploration has changed the scores of the items that they now hold."""
        batch = [ItemsToScore(changed.query, _known_items(changed.slate)) for changed in lists]
        return [
            changed._replace(scores=_by_place(scores, changed.slate))
            for changed, scores in zip(lists, self.ranker.score(batch), strict=True)
        ]


def _has_explored(recommendation: RecommendedList) -> bool:
    return True in recommendation.slate.explored


def _with_fixed_places(free_items: Sequence[int], plan: ListPlan) -> list[int]:
    items = list(free_items)
    for place, index in plan.fixed.items():
        items.insert(place, index)
    return items


def _ranked_scores(ranking: Ranking) -> Scores:
    """Return the score at each place of a list that has not explored, its fixed places included."""
    plan = ranking.plan
    if not plan.fixed:
        if ranking.discounts is None:
            return ranking.scores
        scores_in_place: Scores = (ranking.discounts(ranking.items) * ranking.scores).tolist()
        return scores_in_place
    items = list(ranking.items)
    scores = list(ranking.scores)
    pin_scores = dict(zip(plan.pinned, ranking.pin_scores, strict=False))
    for place, index in plan.fixed.items():
        items.insert(place, index)
        scores.insert(place, pin_scores.get(index))
    if ranking.discounts:
        discounts = iter(ranking.discounts([index for index in items if index != UNKNOWN]).tolist())
        for place, (index, score) in enumerate(zip(items, scores, strict=True)):
            discount = 1.0 if index == UNKNOWN else next(discounts)
            scores[place] = None if score is None else score * discount
    return scores


def _known_items(slate: Slate) -> list[int]:
    return [index for index in slate.items if index != UNKNOWN]


def _by_place(values: Sequence[Value], slate: Slate) -> list[Value | None]:
    """Spread one value for each of a slate's known items over all its places, with None at the others."""
    remaining = iter(values)
    return [None if index == UNKNOWN else next(remaining) for index in slate.items]
