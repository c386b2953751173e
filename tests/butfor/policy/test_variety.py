"""The rule `variety`."""

from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.catalogue.catalogue import Catalogue
from butfor.caused.competition import NO_COMPETITION
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import SparseRows
from butfor.policy.arms import Policies
from butfor.policy.cap_codes import NO_CAPS
from butfor.policy.exploration import Exploration
from butfor.policy.filling import Fillings, fill_lists
from butfor.policy.query import Shopper
from butfor.policy.variety import COSINE_POWER, DEFAULT_VARIETY, Resemblance
from butfor.times import DAY
from tests.support.models import KIND_SIZE, catalogue_for, caused_model
from tests.support.policies import query_for

MODEL = caused_model(60, take=False)
TITLES = ["white milk", "white milk", "white milk", "white bread", "brown bread", "eggs", "eggs", "oat milk"]
CONTENT = ContentVectors(Catalogue().changed([(f"i{n}", {"attributes": {"title": t}}) for n, t in enumerate(TITLES)]))


def listed(catalogue=None, **request):
    catalogue = catalogue or catalogue_for(MODEL)
    policies = Policies(catalogue, [f"i{n}" for n in range(60)], [MODEL], Exploration(0, "slot"))
    query = query_for({"k": 12} | request, Shopper("u1"), DAY)
    return policies.of("model", query.ranker).recommend([query], Random(0))[0].item_ids


def kinds_of(item_ids):
    return [int(item_id[1:]) // KIND_SIZE for item_id in item_ids]


@given(
    items=st.permutations(range(len(TITLES))),
    merits=st.lists(st.integers(-50, 50), min_size=7, max_size=7, unique=True),
    variety=st.sampled_from([0.13, 0.57, 0.91]),
)
def test_each_place_gets_the_item_whose_merit_is_highest_once_it_is_held_back(items, merits, variety):
    pin, *items = items
    merits = np.array(merits, float)
    everything = np.arange(len(TITLES))
    cosines = CONTENT.likeness(SparseRows.of_lists(everything[:, None]), np.tile(everything, (len(TITLES), 1)))[..., 0]
    fillings = Fillings(
        pinned=[[pin]], excluded=[[]], wanted=[7], lengths=[7], variety=[variety], factors=[], caps=NO_CAPS
    )
    [picks], *_ = fill_lists(fillings, [items], [merits], [merits], NO_COMPETITION, Resemblance.of(CONTENT, None), 0)
    order = [items.index(index) for index in picks]

    assert sorted(order) == list(range(7))
    above = [pin]
    for place, position in enumerate(order):
        penalties = (1 + (cosines[np.ix_(items, above)] ** COSINE_POWER).sum(axis=1)) ** (variety / (1 - variety))
        held_back = np.where(merits > 0, merits / penalties, merits * penalties)
        assert held_back[position] == pytest.approx(held_back[order[place:]].max(), rel=1e-4)
        above.append(items[position])


def test_at_0_the_order_is_plain_and_at_1_each_kind_stands_once_even_with_no_attributes():
    bare = Catalogue().changed([(item_id, {"value": 1}) for item_id in MODEL.items])
    assert len(set(kinds_of(listed(bare, variety=0)))) < 12
    assert len(set(kinds_of(listed(bare, variety=1)))) == 12


def test_pins_count_as_above_and_excluded_items_do_not():
    bare = Catalogue().changed([(item_id, {"value": 1}) for item_id in MODEL.items])
    best, *_ = listed(bare, variety=0)
    [kind] = kinds_of([best])
    rival = next(f"i{n}" for n in range(kind * KIND_SIZE, 60) if f"i{n}" != best)
    assert best not in listed(bare, variety=1, pins=[{"item_id": rival, "position": 12}])
    assert kind in kinds_of(listed(bare, variety=1, exclude=[best]))


def test_the_default_holds_for_the_models_own_lists_and_not_where_like_items_are_the_point():
    assert listed() == listed(variety=DEFAULT_VARIETY) != listed(variety=0)
    search = {"mode": "rerank", "blend": 1, "candidates": [f"i{n}" for n in range(30)]}
    for request in {"similar_to": "i3"}, {"ranker": "popular"}, search:
        assert listed(**request) == listed(variety=0, **request) != listed(variety=0.9, **request)
