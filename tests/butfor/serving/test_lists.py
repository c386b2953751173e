"""From queries to logged rows and back, with no database and no service."""

from random import Random

import orjson
import pytest

from butfor.experiments.assignment import ArmAssignment
from butfor.log.event import HistoryEvent
from butfor.log.person import Person
from butfor.log.seen import SeenItems
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.placement import Placement
from butfor.policy.query import Shopper
from butfor.policy.request_json import logged_request, parse_query
from butfor.reports.experiments import Variant
from butfor.serving.lists import Visitor, always_in_arm, make_lists, with_seen_items
from butfor.times import DAY
from tests.support.models import catalogue_for, caused_model

MODEL = caused_model(ready=["home"])
CATALOGUE = catalogue_for(MODEL).aliased({"small": "i1", "large": "i2"})
POLICIES = Policies(CATALOGUE, ["i5", "i6"], [MODEL], Exploration(0, "slot"))
USER = Shopper("u1", [HistoryEvent(DAY - 1, "click", "i3")])
AT = DAY


def serve(queries, assign=None):
    visitor = Visitor(Person([USER.id]), USER, queries)
    [page] = make_lists([visitor], POLICIES, assign=assign or always_in_arm("model"), at=AT, rng=Random(0))
    return page


def random_items(rng, most=4):
    return rng.sample([*MODEL.items, "small", "large", "not ours"], rng.randint(0, most))


def random_rules(rng):
    """Some of the fields that a request and a placement have in common."""
    period = rng.choice([{}, {"from": "1970-01-01T12:00:00Z"}, {"until": "1970-01-01T12:00:00Z"}])
    rules = {
        "k": rng.randint(1, 6),
        "ranker": rng.choice(["model", "popular", "recent"]),
        "objective": rng.choice(["auto", "outcome", "incremental", "incremental_value"]),
        "candidates": random_items(rng, 30),
        "exclude": random_items(rng),
        "exclude_seen": ["purchase"],
        "only_seen": ["click"],
        "filter": {"colour": rng.choice(["red", {"not": ["blue"]}]), "value": {"gt": rng.randint(0, 20)}},
        "same": ["colour"],
        "max_per": {"shelf": rng.randint(1, 2)},
        "boosts": [{"filter": {"shelf": 3, "colour": "red"}, "factor": 9.5, **period}],
        "pins": [{"item_id": rng.choice(["i7", "small"]), "position": 2, **period}],
        "include": ["colour"],
        "mode": rng.choice(["recommend", "rerank"]),
        "blend": rng.random(),
        "explore": rng.random() < 0.5,
    }
    return {name: value for name, value in rules.items() if rng.random() < 0.25}


def random_query(rng):
    own = {
        "placement": "home",
        "basket": random_items(rng),
        "similar_to": rng.choice(["i4", "large"]),
        "baseline": random_items(rng),
        "context": {"device": "phone", "ad": None},
        "explain": True,
        "test": True,
    }
    request = {rng.choice(["user_id", "anonymous_id"]): USER.id, **random_rules(rng)}
    request |= {name: value for name, value in own.items() if rng.random() < 0.3}
    query = parse_query(request, Placement(random_rules(rng) if "placement" in request else {}))
    assert logged_request(query) == request
    seen = SeenItems(random_items(rng), rng.random() < 0.7) if query.rules.exclude_seen else SeenItems()
    only = SeenItems(random_items(rng, 20)) if query.rules.only_seen else SeenItems()
    return with_seen_items(query, seen=seen, only=only)


def as_json(value):
    """So that a tuple equals a list."""
    return orjson.dumps(value, default=tuple)


@pytest.mark.parametrize("seed", range(3))
def test_a_logged_request_parses_into_the_query_that_was_served_and_replays_its_list(seed):
    rng = Random(seed)
    for _ in range(100):
        for served in serve([random_query(rng) for _ in range(rng.randint(1, 3))]):
            original = served.recommendation
            logged = orjson.loads(served.row["request"])
            parsed = parse_query(logged, original.query.placement)
            assert logged_request(parsed) == logged

            [replayed] = original.policy.recommend([parsed._replace(user=USER, at=AT)], Random(0))
            assert (replayed.item_ids, replayed.eligible) == (original.item_ids, original.eligible)
            queries = [each.query._replace(sent=None, placement=None) for each in (original, replayed)]
            assert as_json(queries[0]) == as_json(queries[1])


def test_the_log_has_what_was_sent_and_what_serving_added_but_not_the_placements_rules():
    placement = Placement({"k": 2, "exclude": ["i9"], "exclude_seen": ["purchase"]}, revision=7)
    request = {"user_id": "u1", "placement": "home", "basket": ["small"], "candidates": ["large", "i4", "i5", "i8"]}
    query = with_seen_items(parse_query(request, placement), seen=SeenItems(["i8"], is_whole=False), only=SeenItems())
    first, second = serve([query, query])
    expected = request | {"basket": ["i1"], "seen": ["i8"], "seen_in_part": True}
    assert orjson.loads(first.row["request"]) == expected
    assert orjson.loads(second.row["request"]) == expected | {"exclude": first.recommendation.item_ids}
    assert sorted(first.recommendation.item_ids + second.recommendation.item_ids) == ["i2", "i4", "i5"]
    assert (second.row["placement"], second.row["placement_revision"]) == ("home", 7)


def test_each_list_gets_its_own_placements_arm_and_a_variants_objective_wins():
    assignments = {
        "home": ArmAssignment("model", Variant(name="v", share=0.5, objective="incremental")),
        None: ArmAssignment("holdout"),
    }
    queries = [parse_query({"placement": "home", "objective": "outcome"}), parse_query({})]
    home, other = serve(queries, assign=lambda person, placement: assignments[placement])
    assert (home.row["arm"], home.row["variant"], home.row["objective"]) == ("model", "v", "incremental")
    assert (other.row["arm"], other.recommendation.item_ids) == ("holdout", [])
