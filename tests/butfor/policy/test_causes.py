"""Ranking by what a list causes, and trials, on hand-built models."""

from collections import Counter
from dataclasses import replace
from random import Random

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from butfor.experiments.assignment import ArmAssignment
from butfor.log.event import HistoryEvent
from butfor.model import folder
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.query import Shopper
from butfor.policy.ranker import ItemsToScore
from butfor.serving.notes import notes_on
from butfor.serving.rows import log_row
from butfor.times import DAY, MINUTE
from tests.support.models import KIND_SIZE, TAKE_FACTS, catalogue_for, caused_model, organic_model
from tests.support.policies import every_outcome, query_for

READY = caused_model(ready=["cart"], waiting=["home"])
BROWSING = Shopper("u1", [HistoryEvent(DAY - MINUTE, "view", "i11")])  # of kind 2, which is bought with kind 3
STEADY = Exploration(0, "slot")
WITH_TRIALS = Exploration(0.1, "slot", trials=0.2)


def policy_of(model, exploration=STEADY):
    return Policies(catalogue_for(model), [], [model], exploration).of_arm("model")


def ask(model=READY, exploration=STEADY, user=BROWSING, **request):
    query = query_for({"objective": "auto", "placement": "cart", "k": 4} | request, user, DAY)
    return policy_of(model, exploration).recommend([query], Random(0))[0]


def kinds_of(item_ids):
    return [int(item_id[1:]) // KIND_SIZE for item_id in item_ids]


@pytest.mark.parametrize(
    ("request_", "used"),
    [
        ({}, "incremental_value"),
        ({"placement": "home"}, "outcome"),
        ({"placement": "unheard of"}, "outcome"),
        ({"similar_to": "i3"}, "outcome"),
        ({"similar_to": "not ours"}, "outcome"),
        ({"only_seen": ["view"], "only": ["i11"]}, "outcome"),
        ({"mode": "rerank", "candidates": ["i1", "i2"]}, "outcome"),
        ({"placement": "home", "objective": "incremental"}, "incremental"),
        ({"objective": "outcome"}, "outcome"),
    ],
)
def test_auto_ranks_by_money_only_where_the_version_is_ready_and_needs_no_note(request_, used):
    answer = ask(**request_)
    assert answer.ranking.objective == used
    assert not list(notes_on(answer))


@pytest.mark.parametrize("model", [organic_model(), caused_model(take=False)])
def test_a_version_with_no_take_ranks_by_outcome_and_says_so_if_asked_for_more(model):
    answer = ask(model, objective="incremental")
    assert answer.item_ids == ask(model, objective="outcome").item_ids
    assert "not ranked by it" in next(notes_on(answer))


@pytest.mark.parametrize("items", [40, 400])
def test_until_it_is_ready_the_ranked_list_is_that_of_outcome_even_beside_trials(items):
    model = caused_model(items, ready=[])
    beside_trials = ask(model, WITH_TRIALS, k=20)
    alone = ask(model, objective="outcome", k=20)
    assert len(beside_trials.trials) == 2
    assert beside_trials.ranking.items == alone.ranking.items
    assert beside_trials.ranking.scores == pytest.approx(alone.scores)


@pytest.mark.parametrize("rules", [{}, {"pins": [{"item_id": "i38", "position": 2}]}, {"max_per": {"colour": 2}}])
def test_a_score_is_take_times_value_less_what_is_displaced_at_the_items_own_place(rules):
    in_money = ask(explain=True, **rules)
    values = np.array([int(item_id[1:]) + 1 for item_id in in_money.item_ids])
    explanation = in_money.explanation
    assert in_money.scores == pytest.approx(explanation["take"] * (values - explanation["displaced"]), rel=1e-4)
    worth = in_money.policy.ranker.worth_of([ItemsToScore(in_money.query, in_money.slate.items)])
    assert worth == pytest.approx([sum(in_money.scores)], rel=1e-4)
    in_sales = ask(explain=True, objective="incremental", **rules)
    assert in_sales.scores == pytest.approx(in_sales.explanation["ite"], rel=1e-4)


def test_an_alternative_displaces_what_is_being_looked_at_and_an_add_on_less_of_its_kinds_usual():
    model = caused_model(ready=["cart"], spread=0)
    answer = ask(model, explain=True, candidates=["i12", "i15"])
    displaced = dict(zip(answer.item_ids, answer.explanation["displaced"], strict=True))
    assert displaced["i12"] == pytest.approx(0.7 * 12, rel=0.02)
    assert displaced["i15"] == pytest.approx(0.3 * 18 + 0.05 * 20, rel=0.05)


def test_items_of_one_kind_hold_each_other_back_pinned_ones_too():
    model = caused_model(ready=["cart"], spread=0)
    assert kinds_of(ask(model).item_ids) == [7, 6, 5, 7]
    assert kinds_of(ask(model, k=2, pins=[{"item_id": "i35", "position": 1}]).item_ids) == [7, 6]

    facts = model.caused.facts.model_copy(update={"take": TAKE_FACTS.model_copy(update={"other_kind_power": 0.0})})
    assert kinds_of(ask(replace(model, caused=replace(model.caused, facts=facts))).item_ids) == [7, 7, 7, 7]


def test_an_item_that_a_cap_passes_over_holds_no_other_back():
    model = caused_model(ready=["cart"], spread=0)
    branded = [(f"i{n}", {"attributes": {"brand": "x"}}) for n in (0, 39, 38, 37)]
    policy = Policies(catalogue_for(model).changed(branded), [], [model], STEADY).of_arm("model")
    request = {"objective": "auto", "placement": "cart", "k": 5, "pins": [{"item_id": "i0", "position": 1}]}
    capped, excluding = (
        policy.recommend([query_for(request | rule, BROWSING, DAY)], Random(0))[0].item_ids
        for rule in ({"max_per": {"brand": 1}}, {"exclude": ["i39", "i38", "i37"]})
    )
    assert capped == excluding


def test_a_list_with_no_eligible_item_is_empty_and_explains_nothing():
    answer = ask(exploration=WITH_TRIALS, explain=True, candidates=["not ours"])
    assert answer.item_ids == answer.explanation["take"] == answer.trials == []


def test_a_boost_raises_a_negative_score_too():
    browsing = Shopper("u1", [HistoryEvent(DAY - MINUTE, "view", "i4")])
    model = caused_model(ready=["cart"], spread=0)
    plain = ask(model, user=browsing, candidates=["i0", "i1"])
    assert plain.item_ids == ["i1", "i0"]
    assert max(plain.scores) < 0
    boosts = [{"filter": {"colour": "red"}, "factor": 9}]
    assert ask(model, user=browsing, candidates=["i0", "i1"], boosts=boosts).item_ids == ["i0", "i1"]


def test_in_a_large_catalogue_a_trial_samples_the_kind_that_is_bought_with_the_visits():
    model = caused_model(1000, take=False)
    answers = [ask(model, WITH_TRIALS, BROWSING._replace(id=f"guest{n}"), k=2) for n in range(40)]
    trials = [tuple(answer.possible_lists[1]) for answer in answers]
    kinds = Counter(kind for trial in trials for kind in kinds_of(trial))
    assert kinds.most_common(1)[0][0] == 3
    assert 2 not in kinds
    assert len(set(trials)) > 10
    assert tuple(ask(model, WITH_TRIALS, BROWSING._replace(id="guest0"), k=2).possible_lists[1]) == trials[0]


@pytest.mark.parametrize(
    "request_",
    [
        {"objective": "outcome"},
        {"explore": False},
        {"similar_to": "i3"},
        {"mode": "rerank", "explore": True, "objective": "incremental", "candidates": ["i1", "i20", "i30"]},
    ],
)
def test_a_request_that_would_never_rank_by_cause_or_may_not_explore_gets_no_trial(request_):
    assert not ask(exploration=WITH_TRIALS, **request_).trials


@pytest.mark.parametrize(("placement", "other"), [("cart", "outcome"), ("home", "incremental_value")])
def test_the_log_has_the_possible_lists_with_their_chances_and_one_is_by_the_other_objective(placement, other):
    pins = [{"item_id": "i0", "position": 2}]
    answer = ask(exploration=WITH_TRIALS, placement=placement, pins=pins)
    items = orjson.loads(log_row(answer, ArmAssignment("model"))["items"])
    assert items["possible"][0] == ask(placement=placement, pins=pins).item_ids
    assert items["possible"][2] == ask(placement=placement, pins=pins, objective=other).item_ids
    assert items["chances"] == pytest.approx([0.7, 0.1, 0.1])


SMALL = [caused_model(10, ready=["cart"]), caused_model(10, ready=[]), caused_model(10, take=False)]
SOME = st.lists(st.sampled_from([f"i{n}" for n in range(10)]), unique=True, max_size=3)
RULES = st.fixed_dictionaries(
    {"k": st.integers(1, 3)},
    optional={
        "pins": SOME.map(lambda ids: [{"item_id": id_, "position": 2 * n + 1} for n, id_ in enumerate(ids)]),
        "max_per": st.fixed_dictionaries({"colour": st.integers(1, 2)}),
        "boosts": st.just([{"filter": {"colour": "red"}, "factor": 20}]),
        "exclude": SOME,  # as the earlier lists of a page are
    },
)


@pytest.mark.parametrize("mode", ["slot", "slate", "shortlist"])
@settings(max_examples=25)
@given(rules=RULES, model=st.sampled_from(range(len(SMALL))))
def test_with_trials_every_propensity_is_the_sum_of_the_chances_of_the_draws_that_lead_to_it(mode, rules, model):
    rules["k"] = min(rules["k"], 2) if mode == "slate" else rules["k"]
    policy = policy_of(SMALL[model], Exploration(0.3, mode, 3, trials=0.2))
    user = Shopper("u1", [HistoryEvent(DAY - MINUTE, "view", "i1")])
    outcomes = list(every_outcome(policy, query_for(rules | {"objective": "auto", "placement": "cart"}, user, DAY)))
    chances = Counter()
    for answer, chance in outcomes:
        chances.update(dict.fromkeys(enumerate(answer.item_ids), chance))

    has_trials = bool(outcomes[0][0].trials)
    assert sum(chance for answer, chance in outcomes if answer.slate.is_trial) == pytest.approx(0.2 * has_trials)
    for answer, _ in outcomes:
        assert answer.slate.propensities == pytest.approx([chances[place] for place in enumerate(answer.item_ids)])
        assert not set(answer.item_ids) & set(rules.get("exclude", ()))
        if answer.slate.is_trial and "max_per" in rules and "pins" not in rules:
            assert max(Counter(int(id_[1:]) % 3 for id_ in answer.item_ids).values()) <= rules["max_per"]["colour"]


@pytest.mark.parametrize("take", [True, False])
def test_a_stored_model_makes_the_same_lists(tmp_path, take):
    model = caused_model(400, ready=["cart"], take=take)
    stored = folder.read_model(tmp_path, folder.write_model(model, tmp_path), 1)
    assert ask(stored, WITH_TRIALS).possible_lists == ask(model, WITH_TRIALS).possible_lists


def test_a_list_does_not_depend_on_its_batch():
    policy = policy_of(caused_model(400), WITH_TRIALS)
    users = [Shopper(f"u{n}", [HistoryEvent(DAY - n * 10 * MINUTE, "view", f"i{37 * n}")] * (n % 4)) for n in range(9)]
    queries = [query_for({"objective": "auto", "basket": ["i5"] * (n % 2)}, user, DAY) for n, user in enumerate(users)]
    together = [answer.possible_lists for answer in policy.recommend(queries, Random(0))]
    assert together == [policy.recommend([query], Random(0))[0].possible_lists for query in queries]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.sampled_from(["i1", "i2"]), RULES, st.sampled_from(["red", "blue", None])), max_size=6))
def test_like_items_are_the_same_whatever_was_asked_before_or_beside(requests):
    queries = [
        query_for(rules | {"similar_to": anchor} | ({"filter": {"colour": colour}} if colour else {}), BROWSING, DAY)
        for anchor, rules, colour in requests
    ]
    alone = [policy_of(SMALL[0]).recommend([query], Random(0))[0].item_ids for query in queries]
    policy = policy_of(SMALL[0])
    for _ in "searched", "cached":
        assert [answer.item_ids for answer in policy.recommend(queries, Random(0))] == alone
