import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.catalogue import Catalogue
from butfor.eligibility import Rules
from butfor.ids import UNKNOWN, Ids, hashes
from butfor.storage.changes import applied

ITEMS = {
    "a": {"brand": "acme", "price": 10, "tags": ["sale", "adult"], "code": "007"},
    "b": {"brand": "zed", "price": 49.99, "tags": ["sale"], "code": 7},
    "c": {"brand": "other", "price": "50"},
    "d": {},
}
PATCHES = st.none() | st.fixed_dictionaries(
    {},
    optional={
        "available": st.booleans(),
        "attributes": st.dictionaries(st.sampled_from("xy"), st.sampled_from([None, 1, "s", [1, "s"]])),
    },
)


def eligible_ids(catalogue, **request):
    eligible = Rules(catalogue).for_request(request)
    return sorted(catalogue.ids[eligible[n]] for n in range(len(eligible)))


@given(st.lists(st.text(min_size=1), unique=True), st.integers(0, 9))
def test_ids_are_numbered_in_order_however_they_were_added(names, cut):
    ids = Ids.of(names[:cut]).extended(names[cut:])
    assert list(ids) == names
    assert ids.find([*names, ""]).tolist() == [*range(len(names)), UNKNOWN]
    assert ids.find_all(Ids.of(names[::-1])).tolist() == list(range(len(names)))[::-1]


def test_the_hash_that_stored_models_depend_on_is_xxh3():
    assert hashes([""])[0] == 0x2D06800538D394C2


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
def test_filters(conditions, passing):
    catalogue = Catalogue().changed([(name, {"attributes": each}) for name, each in ITEMS.items()])
    assert eligible_ids(catalogue, filter=conditions) == list(passing)


@given(st.lists(st.lists(st.tuples(st.sampled_from("abc"), PATCHES), max_size=5), max_size=4))
def test_the_catalogue_is_its_patches_applied_in_order(batches):
    catalogue, records = Catalogue(), {}
    for batch in batches:
        catalogue = catalogue.changed(batch)
        for name, patch in batch:
            records[name] = None if patch is None else applied(records.get(name), patch)
    available = {name: record["attributes"] for name, record in records.items() if record and record["available"]}
    assert eligible_ids(catalogue) == sorted(available)
    with_one = sorted(name for name in available if available[name].get("x") in (1, [1, "s"]))
    assert eligible_ids(catalogue, filter={"x": {"any": 1}}) == with_one
    assert eligible_ids(catalogue, filter={"x": {"gte": 1}}) == with_one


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
        assert set(Rules(catalogue).for_request(request).sample(50, np.random.default_rng(0))) <= expected
