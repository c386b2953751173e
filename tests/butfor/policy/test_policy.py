"""The policy by itself, with no database and no service."""

from random import Random

import numpy as np
import pytest

from butfor.catalogue.catalogue import Catalogue
from butfor.log.event import HistoryEvent
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.query import Query, Shopper
from butfor.times import DAY
from tests.support.models import model_with_logits
from tests.support.policies import query_for

ITEMS = list("abcd")
CATALOGUE = Catalogue().changed([(item, {}) for item in ITEMS])
NEVER_EXPLORE = Exploration(0, "slot")


def ask(policy, **request):
    [recommendation] = policy.recommend([query_for(request)], Random(0))
    return recommendation


def test_each_arm_and_each_version_has_its_policy_over_one_catalogue():
    models = [model_with_logits(outcome=[4, 3, 2, 1]), model_with_logits(version=2, outcome=[1, 2, 3, 4])]
    policies = Policies(CATALOGUE, ["c", "a"], models, NEVER_EXPLORE)
    request = {"k": 2, "exclude": ["b"], "baseline": ["b", "d"]}
    by_arm = [ask(policies.of_arm(arm), **request).item_ids for arm in ("model", "baseline", "holdout")]
    assert by_arm == [["a", "c"], ["d"], []]
    assert [ask(policies.of_version(version), **request).item_ids for version in (1, 2)] == [["a", "c"], ["d", "c"]]
    assert ask(Policies(CATALOGUE, ["c", "a"], [], NEVER_EXPLORE).of_arm("model"), **request).item_ids == ["d", "c"]


def test_a_versions_searches_are_set_up_again_only_when_the_catalogue_changes():
    first, second = model_with_logits(outcome=[4, 3, 2, 1]), model_with_logits(version=2, outcome=[1, 2, 3, 4])
    before = Policies(CATALOGUE, [], [first], NEVER_EXPLORE)
    after = Policies(CATALOGUE, [], [second, first], NEVER_EXPLORE, before)
    assert after.of_version(1).ranker is before.of_version(1).ranker
    sold_out = Policies(CATALOGUE.changed([("a", {"available": False})]), [], [first], NEVER_EXPLORE, after)
    assert ask(sold_out.of_version(1), k=1).item_ids == ["b"]


def test_an_explored_item_has_its_own_score():
    policy = Policies(CATALOGUE, [], [model_with_logits(outcome=[4, 3, 2, 1])], Exploration(1, "slate")).of_arm("model")
    shown = policy.recommend([Query(Shopper("u"), 1, k=2)] * 20, Random(0))
    assert {item for each in shown for item in each.item_ids} == set(ITEMS)
    for each in shown:
        assert each.scores == pytest.approx([1 / (1 + np.exp(ITEMS.index(item) - 4)) for item in each.item_ids])
        assert set(each.displaced) == {"a", "b"} - set(each.item_ids)


def test_a_model_follows_the_reward_events_that_are_news_to_it_each_once():
    ranker = ModelRanker(model_with_logits(outcome=[4, 3, 2, 1]), CATALOGUE)
    history = [
        HistoryEvent(0, "click", "d"),
        HistoryEvent(1, "click", "c"),
        HistoryEvent(2, "view", "b"),
        HistoryEvent(3, "click", "a"),
        HistoryEvent(4, "click", "c"),
    ]
    now_and_later = ranker.query_scorer.profiles([Query(Shopper("u", history), at) for at in (5, 2 + 7 * DAY)])
    assert [profile.liked for profile in now_and_later] == [["c", "a"], ["a", "c"]]
