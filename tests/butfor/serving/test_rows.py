from random import Random

import orjson

from butfor.catalogue.catalogue import Catalogue
from butfor.log.person import Person
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.query import Shopper
from butfor.policy.request_json import parse_query
from butfor.serving.lists import Visitor, always_in_arm, make_lists


def test_an_unknown_item_that_keeps_its_place_is_not_logged_as_boosted():
    request = {"mode": "rerank", "candidates": ["unknown", "a"], "boosts": [{"filter": {}, "factor": 2}]}
    visitor = Visitor(Person(["u"]), Shopper("u"), [parse_query(request)])
    for catalogue, boosted in (Catalogue(), []), (Catalogue().changed([("a", {})]), [2]):
        policies = Policies(catalogue, [], [], Exploration(0, "slot"))
        [[served]] = make_lists([visitor], policies, assign=always_in_arm("model"), at=0, rng=Random(0))
        assert orjson.loads(served.row["items"])["boosted"] == boosted
