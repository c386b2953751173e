"""The `select` step, which alone turns scored candidates into a list.

`plan_list` comes before retrieval, and sets aside the places that rules fill: the pinned ones, and in mode `rerank`
those of the items that cannot move. The ranker finds candidates for the rest. `select` then takes these steps.

1. Order the candidates by their merit under the boosts, drop the excluded ones, and cut to the length wanted. Under
   an incremental objective, an item gives way as far as those of its kind above it would take its sales. By the
   rule `variety` it gives way for like items too. This step is in `ordering.py`, and its loop in `filling.py`.
2. Pass over the items that a cap has no room for, and ask the ranker for more where a list runs short. The caps are
   `max_per`, and one item for each group. That loop passes over them itself, so that they hold no other item back.
3. Give up a pin that lies beyond the end of its list, and select again.
4. In mode `rerank`, blend the ranker's order with the caller's.

A candidate's *merit* is the number that orders it, and its *score* is the objective's value, which the caller sees.
`k` is the length of the list that the request asks for, and `wanted` is how many items the ranker must find for its
free places.

All of it is decided before the random draw, and none of it is random. So the propensities of `exploration.py` are exact
for the places and the items that are left, whatever the rules are.
"""

from collections.abc import Sequence
from itertools import islice
from operator import attrgetter

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.candidates import ListPlan
from butfor.policy.caps import CapCounter
from butfor.policy.eligibility import Eligibility, EligibleItems
from butfor.policy.grouping import update_where
from butfor.policy.ordering import Ranking, rank
from butfor.policy.query import Query
from butfor.policy.ranker import Ranker

FURTHER = 10  # where a cap has left a list short, the ranker is asked for this many times as many items


def plan_list(
    query: Query, eligible: EligibleItems, eligibility: Eligibility, *, with_trials: bool = False
) -> ListPlan:
    """Decide which places of a query's list are fixed, and how many items a ranker has to find for the others.

    A pin holds only if its item is eligible and its position is within the list. `with_trials` asks for the
    candidates of trials too.
    """
    boosting = eligibility.boosting(query.boosts, query.market) if query.boosts else None
    plan = ListPlan(
        query,
        eligible,
        pool=eligible,
        wanted=query.k,
        boosting=boosting,
        caps=eligibility.cap_codes(query.max_per) if query.max_per else None,
        with_trials=with_trials,
    )
    if query.reranks:
        return _plan_reranking(plan, eligibility)
    if query.pins:
        return _with_pins(plan, _usable_pins(plan, eligibility, length=min(query.k, len(eligible))))
    return plan


def select(plans: Sequence[ListPlan], ranker: Ranker, eligibility: Eligibility) -> list[Ranking]:
    """Make each planned list's ranking from a ranker's candidates, by its boosts, exclusions, length, caps and pins.

    In mode `rerank`, the ranking also blends in the caller's order. Its trials are selected under the same rules.
    """
    rankings = rank(plans, ranker)
    update_where(rankings, _has_further_rules, lambda ruled: _with_rules_applied(ruled, ranker, eligibility))
    return rankings


def usable_trials(ranking: Ranking) -> list[Sequence[int]]:
    """Return the items of those of a ranking's trials that can stand in for it.

    A trial must differ from the ranking and from the other trials, and fill the same places.
    """
    lists = [ranking.items]
    for trial in ranking.trials:
        fits = len(trial.items) == len(ranking.items) and trial.plan.fixed == ranking.plan.fixed
        if fits and trial.items not in lists:
            lists.append(trial.items)
    return lists[1:]


def _has_further_rules(ranking: Ranking) -> bool:
    """Return whether a ranking or one of its trials still has to be blended, capped or fitted to its pins."""
    plan = ranking.plan
    if plan.query.reranks:
        return True
    return (plan.is_capped or bool(plan.pinned)) and not all(map(_is_filled, [ranking, *ranking.trials]))


def _is_filled(ranking: Ranking) -> bool:
    """Return whether a ranking has all the items that are wanted, and obeys its caps."""
    obeys_caps = ranking.passed_over is not None or not ranking.plan.is_capped
    return obeys_caps and len(ranking.items) == ranking.plan.wanted


def _with_rules_applied(rankings: Sequence[Ranking], ranker: Ranker, eligibility: Eligibility) -> list[Ranking]:
    """Apply the caps, the pins and the blend to rankings and to their trials, asking the ranker for more if need be."""
    lists = [*rankings, *(trial for ranking in rankings for trial in ranking.trials)]
    # Each `update_where` replaces, in place, those of `lists` that meet its condition.
    update_where(lists, _is_left_to_caps, lambda capped: _apply_caps(capped, ranker, eligibility))
    update_where(lists, _ends_before_last_pin, lambda short: _give_up_last_pins(short, ranker, eligibility))
    lists = [_rerank(ranking, eligibility.catalogue) if ranking.plan.query.reranks else ranking for ranking in lists]
    trials = iter(lists[len(rankings) :])
    return [
        finished._replace(trials=list(islice(trials, len(ranking.trials))))
        for finished, ranking in zip(lists, rankings, strict=False)
    ]


def _plan_again(ranking: Ranking) -> ListPlan:
    """Return the plan with which to ask the ranker for more of a list. A trial's plan keeps the trial's order."""
    return ranking.plan._replace(trial=ranking.trial)


# Pins


def shown_pins(plan: ListPlan) -> list[int]:
    """Return the pinned items that count against a list's caps, which are those among its first k places."""
    return [index for place, index in plan.fixed.items() if place < plan.query.k and index != UNKNOWN]


def _usable_pins(plan: ListPlan, eligibility: Eligibility, length: int) -> dict[int, int]:
    """Return the eligible items that are pinned within a list of this length, by place and in order of place."""
    pins: dict[int, int] = {}
    for pin in sorted(plan.query.pins, key=attrgetter("position")):
        index = eligibility.index_of(pin.item_id)
        if pin.position <= length and index in plan.eligible and index not in pins.values():
            pins[pin.position - 1] = index
    return pins


def _with_pins(plan: ListPlan, pins: dict[int, int]) -> ListPlan:
    """Return the plan with these pins, by place, instead of any that it had."""
    pinned = list(pins.values())
    return plan._replace(
        pool=plan.eligible.without(pinned), wanted=plan.query.k - len(pinned), pinned=pinned, fixed=pins
    )


def _ends_before_last_pin(ranking: Ranking) -> bool:
    """Return whether a list has too few items to reach its last pin, which shows only once it has been filled."""
    plan = ranking.plan
    if not plan.pinned or plan.query.reranks:
        return False
    return max(plan.fixed) >= len(ranking.items) + len(plan.fixed)


def _give_up_last_pins(rankings: Sequence[Ranking], ranker: Ranker, eligibility: Eligibility) -> list[Ranking]:
    """Select these lists again, each without its last pin, whose item then competes like any other."""
    plans = []
    for ranking in rankings:
        pins = dict(ranking.plan.fixed)
        pins.popitem()
        plans.append(_with_pins(_plan_again(ranking), pins))
    return select(plans, ranker, eligibility)


# Caps


class _CappedList:
    """A list that is being filled, best first, with each offered item that its caps have room for."""

    def __init__(self, first_offer: Ranking, catalogue: Catalogue) -> None:
        self.plan = first_offer.plan
        self._first_offer = first_offer
        self._counter = CapCounter(catalogue, self.plan.query.max_per or {}, self.plan.pinned)
        self._scores: dict[int, float | None] = {}  # by the index of each item so far, in the list's order
        self.wants_more = False  # whether it is short, and the ranker may have more to offer
        self.extend(first_offer)

    def extend(self, offer: Ranking) -> None:
        """Add the offer's new items that the caps have room for, until the list is full."""
        items = offer.items
        scores = offer.scores
        if self._scores:
            scores = [score for index, score in zip(items, scores, strict=True) if index not in self._scores]
            items = [index for index in items if index not in self._scores]
        for place in self._counter.admit(items, room=self.plan.wanted - len(self._scores)):
            self._scores[items[place]] = scores[place]
        has_more = offer.plan.wanted <= len(offer.items) + (offer.passed_over or 0) < len(offer.plan.pool)
        self.wants_more = has_more and len(self._scores) < self.plan.wanted

    def plan_for_more(self) -> ListPlan:
        """Return a plan that goes further down the same order."""
        return _plan_again(self._first_offer)._replace(wanted=FURTHER * self.plan.wanted)

    def plan_for_the_rest(self, eligibility: Eligibility) -> ListPlan:
        """Return a plan whose pool has only the items that would still fit."""
        pool = eligibility.without_values(self.plan.pool, self._counter.full_values, taken=list(self._scores))
        return self.plan_for_more()._replace(pool=pool, pinned=())

    def finish(self) -> Ranking:
        """Return the list as it stands."""
        return self._first_offer._replace(items=list(self._scores), scores=list(self._scores.values()))


def _is_left_to_caps(ranking: Ranking) -> bool:
    return ranking.plan.is_capped and not _is_filled(ranking)


def _apply_caps(offers: Sequence[Ranking], ranker: Ranker, eligibility: Eligibility) -> list[Ranking]:
    """Fill each list with the best items that its caps have room for.

    Where the ranker's items run out, it is first asked to go further down. After that it is asked only for the items
    without the values that are full, which takes a search of its own.
    """
    lists = [_CappedList(offer, eligibility.catalogue) for offer in offers]
    short = [capped for capped in lists if capped.wants_more]
    plans = [capped.plan_for_more() for capped in short]
    while short:
        for capped, offer in zip(short, rank(plans, ranker), strict=True):
            capped.extend(offer)
        short = [capped for capped in short if capped.wants_more]
        plans = [capped.plan_for_the_rest(eligibility) for capped in short]
    return [capped.finish() for capped in lists]


# Mode `rerank`, which gives back all the caller's items, such as a page of search results, in another order


def _plan_reranking(plan: ListPlan, eligibility: Eligibility) -> ListPlan:
    """Plan to rank all the caller's eligible items. Any other item keeps its place, even against a pin."""
    catalogue = eligibility.catalogue
    sent_ids = plan.query.callers_list or ()
    indices = catalogue.ids.find(catalogue.resolve_aliases(sent_ids))
    movable = plan.eligible.among(indices)

    fixed: dict[int, int] = {}
    unmet = set(movable)  # an alias may repeat an item, and then only its first mention moves
    for place, index in enumerate(indices.tolist()):
        if index in unmet:
            unmet.remove(index)
        else:
            fixed[place] = UNKNOWN

    pinned = []
    for place, index in _usable_pins(plan, eligibility, length=len(sent_ids)).items():
        if place not in fixed:
            fixed[place] = index
            pinned.append(index)

    pool = plan.eligible.without(pinned)
    return plan._replace(
        pool=pool,
        wanted=len(pool),
        caps=None,  # nothing may be left out, so `_rerank` applies the caps in its own way
        pinned=pinned,
        fixed=dict(sorted(fixed.items())),
        callers_order=[index for index in movable if index not in pinned],
    )


def _rerank(ranking: Ranking, catalogue: Catalogue) -> Ranking:
    """Blend the ranker's order with the caller's, and move back whatever a cap has no room for in the first k."""
    plan = ranking.plan
    query = plan.query
    order = _blend(plan.callers_order, ranking.items, weight=query.blend)

    length = len(order) + len(plan.fixed)
    free_places_shown = sum(place not in plan.fixed for place in range(min(query.k, length)))
    if query.max_per:
        counter = CapCounter(catalogue, query.max_per, shown_pins(plan))
        admitted = [order[place] for place in counter.admit(order, room=free_places_shown)]
        order = list(dict.fromkeys([*admitted, *order]))

    scores = dict(zip(ranking.items, ranking.scores, strict=True))
    return ranking._replace(items=order, scores=list(map(scores.get, order)), behind=len(order) - free_places_shown)


def _blend(callers_order: Sequence[int], rankers_order: Sequence[int], weight: float) -> list[int]:
    """Order items by a weighted mean of their two ranks, since the caller's order has no scores.

    `weight` is that of the ranker's rank. Items that the ranker left out come last in its order, and ties go the
    caller's way.
    """
    completed = dict.fromkeys([*rankers_order, *callers_order])
    rankers_ranks = {index: rank for rank, index in enumerate(completed)}
    means = {index: (1 - weight) * rank + weight * rankers_ranks[index] for rank, index in enumerate(callers_order)}
    return sorted(callers_order, key=means.__getitem__)
