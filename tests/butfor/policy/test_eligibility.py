import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.catalogue.catalogue import Catalogue
from butfor.policy.eligibility import Eligibility
from butfor.policy.request_json import parse_query
from tests.support.catalogues import eligible_ids

ITEMS = {
    "a": {"brand": "acme", "price": 10, "tags": ["sale", "adult"], "code": "007"},
    "b": {"brand": "zed", "price": 49.99, "tags": ["sale"], "code": 7},
    "c": {"brand": "other", "price": "50"},
    "d": {},
}


@pytest.mark.parametrize(
    ("conditions", "passing"),
    [
        ({"brand": {"any": ["acme", "zed"]}}, "ab"),
        ({"brand": {"any": []}}, ""),
        ({"price": {"gte": 10, "lte": 49.99}}, "ab"),
        ({"price": {"gt": 10, "lt": 50}}, "b"),
        ({"price": {"any": 50.0}}, "c"),
        ({"tags": {"not": ["adult"]}}, "bcd"),
        ({"tags": {"any": "sale"}, "price": {"gte": 20}}, "b"),
        ({"code": {"any": "007"}}, "a"),
        ({"brand": {"gte": 0}}, ""),
        ({"unheard of": {"any": 1}}, ""),
        ({"unheard of": {"not": 1}}, "abcd"),
    ],
)
def test_a_filter_passes_the_items_that_meet_all_its_conditions(conditions, passing):
    catalogue = Catalogue().changed([(name, {"attributes": each}) for name, each in ITEMS.items()])
    assert eligible_ids(catalogue, filter=conditions) == list(passing)


@given(st.sets(st.integers(0, 250)), st.none() | st.sets(st.integers(0, 250)), st.booleans())
def test_eligible_items_are_the_candidates_less_the_excluded(excluded, candidates, many):
    catalogue = Catalogue().changed([(str(n), {"available": n % 7 > 0}) for n in range(200)])
    excluded |= set(range(100)) if many else set()
    request = {"exclude": [*map(str, excluded)]} | (
        {} if candidates is None else {"candidates": [*map(str, candidates)]}
    )
    expected = {n for n in range(200) if n % 7 and (candidates is None or n in candidates)} - excluded
    assert eligible_ids(catalogue, **request) == sorted(map(str, expected))
    if expected:
        eligible = Eligibility(catalogue).for_query(parse_query(request))
        assert set(eligible.sample(50, np.random.default_rng(0))) <= expected
