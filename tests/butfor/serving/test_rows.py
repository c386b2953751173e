from random import Random

import orjson

from butfor.catalogue.catalogue import Catalogue
from butfor.experiments.assignment import Assignment
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.placement import NO_PLACEMENT
from butfor.policy.query import Shopper
from butfor.serving.asking import Asked, ask
from butfor.serving.rows import log_row, shown_items


def test_an_unknown_item_that_keeps_its_place_is_not_logged_as_boosted():
    request = {"mode": "rerank", "candidates": ["unknown", "a"], "boosts": [{"filter": {}, "factor": 2}]}
    asked = Asked(request, NO_PLACEMENT, Shopper("u"), Assignment("model"))
    for catalogue, boosted in (Catalogue(), []), (Catalogue().changed([("a", {})]), [2]):
        [found] = ask(Policies(catalogue, [], [], Exploration(0, "slot")), [asked], 0, "outcome", Random(0))
        assert orjson.loads(log_row(asked, found, shown_items(found))["items"])["boosted"] == boosted
