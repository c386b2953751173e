"""The `select` step by itself, on candidates that the test scores."""

import numpy as np
import pytest

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.organic.content import ContentVectors
from butfor.policy.candidates import Candidates
from butfor.policy.eligibility import Eligibility
from butfor.policy.ranker import Ranker
from butfor.policy.selection import plan_list, select
from butfor.policy.variety import Resemblance
from tests.support.policies import query_for

BRANDS = {"a": "x", "b": "x", "c": "x", "d": "x", "e": "y", "f": "z"}
CATALOGUE = Catalogue().changed([(item_id, {"attributes": {"brand": brand}}) for item_id, brand in BRANDS.items()])
SCORES = np.array([0.6, 0.5, 0.4, 0.3, 0.2, 0.1])


class ScoredRanker(Ranker):
    """Offers no more of the best items than it must, worst first and with a gap, and notes what it is asked for."""

    def __init__(self, scores=SCORES, resemblance=None):
        self.resemblance = resemblance
        self.scores = scores
        self.asked = []

    def find_candidates(self, plans):
        [plan] = plans
        self.asked.append(plan.wanted)
        indices = plan.pool.base.indices
        depth = len(indices) if plan.boosting else plan.reach + len(plan.pool.excluded)
        best = indices[np.argsort(-self.scores[indices], stable=True)[:depth]]
        items = np.append(UNKNOWN, best[::-1])[None]
        scores = np.where(items == UNKNOWN, 9, self.scores[items])
        return Candidates(plans, "model", items, scores, [plan.reach], scores=scores, resemblance=self.resemblance)


def selected(*requests, ranker=None):
    ranker = ranker or ScoredRanker()
    eligibility = Eligibility(CATALOGUE)
    queries = [query_for(request) for request in requests]
    plans = [plan_list(query, eligibility.for_query(query), eligibility) for query in queries]
    return select(plans, ranker, eligibility)


def spelt(ranking):
    """The whole list, with a pinned item in upper case and ? for one that keeps its place."""
    letters = CATALOGUE.ids.take(ranking.items)
    for place, index in ranking.plan.fixed.items():
        letters.insert(place, "?" if index == UNKNOWN else CATALOGUE.ids[index].upper())
    return "".join(letters)


def pin(item_id, position):
    return {"item_id": item_id, "position": position}


CASES = [
    ({"k": 3}, "abc"),
    ({"k": 9}, "abcdef"),
    ({"k": 3, "exclude": ["a", "c"]}, "bde"),
    ({"k": 3, "boosts": [{"filter": {"brand": "z"}, "factor": 5.5}]}, "afb"),
    ({"k": 3, "boosts": [{"filter": {"brand": "x"}, "factor": 0.25}]}, "eab"),
    ({"k": 3, "pins": [pin("f", 1), pin("a", 3)]}, "FbA"),
    ({"k": 1, "pins": [pin("f", 1), pin("e", 2)]}, "F"),
    ({"k": 3, "max_per": {"brand": 2}}, "abe"),
    ({"k": 3, "max_per": {"brand": 1}, "pins": [pin("d", 2)]}, "eDf"),
    ({"k": 5, "max_per": {"brand": 1}, "pins": [pin("b", 5)]}, "aef"),
    ({"mode": "rerank", "candidates": list("f?ba"), "blend": 1}, "a?bf"),
    ({"mode": "rerank", "candidates": list("fdba"), "blend": 0, "pins": [pin("a", 2)]}, "fAdb"),
    ({"mode": "rerank", "candidates": list("abce"), "k": 2, "max_per": {"brand": 1}}, "aebc"),
]


# Candidates are sorted by NumPy, or by a compiled loop if their ranker knows how alike they are.
BOTH_FORMS = pytest.mark.parametrize("resemblance", [None, Resemblance.of(ContentVectors(CATALOGUE), None)])


@BOTH_FORMS
@pytest.mark.parametrize(("request_", "expected"), CASES)
def test_select_obeys_each_rule_and_leaves_the_scores_alone(request_, expected, resemblance):
    [ranking] = selected(request_, ranker=ScoredRanker(resemblance=resemblance))
    assert spelt(ranking) == expected
    assert ranking.scores == SCORES[ranking.items].tolist()


def test_a_list_does_not_depend_on_its_batch():
    rankings = selected(*(request for request, _ in CASES))
    assert list(map(spelt, rankings)) == [expected for _, expected in CASES]


@BOTH_FORMS
@pytest.mark.parametrize("merit", [1, -np.inf, np.nan])
def test_equal_merits_keep_the_order_in_which_they_were_retrieved(merit, resemblance):
    [ranking] = selected({"k": 6}, ranker=ScoredRanker(np.full(6, merit), resemblance))
    assert spelt(ranking) == "fedcba"


def test_the_ranker_is_asked_again_only_for_the_lists_that_a_cap_leaves_short():
    ranker = ScoredRanker()
    requests = {"k": 2}, {"k": 2, "max_per": {"brand": 1}}, {"k": 1, "max_per": {"brand": 1}}
    assert list(map(spelt, selected(*requests, ranker=ranker))) == ["ab", "ae", "a"]
    assert ranker.asked == [2, 2, 1, 20]


def test_only_the_free_places_among_a_reranked_lists_first_k_are_ahead():
    [ranking] = selected({"mode": "rerank", "candidates": list("a?bcd"), "k": 3})
    assert (len(ranking.items), ranking.behind) == (4, 2)


def test_fillers_follow_a_rankers_own_items_without_repeats_or_exclusions():
    eligibility = Eligibility(CATALOGUE)
    query = query_for({"k": 4, "exclude": ["b"]})
    plan = plan_list(query, eligibility.for_query(query), eligibility)
    ranker = Ranker()
    ranker.find_candidates = lambda plans: Candidates.in_order(plans, "baseline", [4, 0], fillers=[0, 1, 5, 2, 3])
    [ranking] = select([plan], ranker, eligibility)
    assert (spelt(ranking), ranking.scores) == ("eafc", [None] * 4)
