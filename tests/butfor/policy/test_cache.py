from random import Random
from unittest.mock import Mock

from butfor.policy import search
from butfor.policy.arms import Policies
from butfor.policy.cache import LruCache
from butfor.policy.eligibility import Eligibility
from butfor.policy.exploration import Exploration
from tests.support.models import catalogue_for, vector_model
from tests.support.policies import query_for

MODEL = vector_model()
CATALOGUE = catalogue_for(MODEL)


def test_a_full_cache_drops_the_least_recently_used_value():
    cache = LruCache(2)
    built = []
    for key in "abacab":
        assert cache.get_or_build(key, lambda key=key: built.append(key) or key.upper()) == key.upper()
    assert (built, len(cache)) == (list("abcb"), 2)


def test_equal_rules_share_one_set_whichever_objects_hold_them():
    eligibility = Eligibility(CATALOGUE)

    def base(conditions, stored):
        return eligibility.for_query(query_for({"filter": conditions}, stored=stored)).base

    shared = base({"colour": "red", "shelf": 1}, {"exclude": ["i12"], "k": 1})
    assert shared is base({"shelf": {"any": [1.0]}, "colour": ["red"]}, {"exclude": ["i12"], "k": 2})
    assert shared.indices.tolist() == [15, 18]
    assert base({"colour": "red", "shelf": 1}, {"exclude": ["i15"]}).indices.tolist() == [12, 18]
    assert base({"colour": "red", "shelf": True}, {"exclude": ["i12"]}).indices.tolist() == []


def test_a_shared_set_is_searched_through_one_set_up_which_private_sets_do_not_crowd_out(monkeypatch):
    monkeypatch.setattr(search, "CACHED_FILTERS", 1)
    policy = Policies(CATALOGUE, [], [MODEL], Exploration(0, "slot")).of_arm("model")
    searcher = policy.ranker.searcher
    set_up = searcher._set_up
    sizes = []

    def noting_sizes(items, reach):
        sizes.append(len(items.indices))
        return set_up(items, reach)

    monkeypatch.setattr(searcher, "_set_up", noting_sizes)
    private = [{"candidates": [f"i{n}"]} for n in range(3)]
    for request in {"filter": {"shelf": 1}}, *private, {"filter": {"shelf": 1}}, {}:
        policy.recommend([query_for(request)], Random(0))
    assert sizes == [10, 1, 1, 1]


def test_filters_with_many_boosts_crowd_out_neither_each_other_nor_the_search_of_all_items(monkeypatch):
    monkeypatch.setattr(search, "CACHED_FILTERS", 3)
    monkeypatch.setattr(search, "CACHED_FOR_EACH_FILTER", 4)
    policy = Policies(CATALOGUE, [], [MODEL], Exploration(0, "slot")).of_arm("model")
    searcher = policy.ranker.searcher
    monkeypatch.setattr(searcher, "_set_up", set_up := Mock(wraps=searcher._set_up))
    boosts = [{"filter": {"colour": "red"}, "factor": 2}]
    requests = [{"filter": {"shelf": shelf}, "boosts": boosts} for shelf in range(3)]
    for request in *requests, {}, *requests:
        policy.recommend([query_for(request)], Random(0))
    assert set_up.call_count == 2 * len(requests)  # the red items of each shelf, and the others
