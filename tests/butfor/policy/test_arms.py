"""Policies that are built on earlier ones give the lists of those that are built afresh."""

from random import Random

import numpy as np

from butfor.catalogue.loading import load_catalogue
from butfor.log.event import HistoryEvent
from butfor.model.store import load_model
from butfor.organic import outlook
from butfor.organic.organic import ItemTables
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.placement import Boost, as_key
from butfor.policy.query import Query, Rules, Shopper
from butfor.times import now


def test_after_any_change_of_the_catalogue(organic_shop):
    with organic_shop.opened() as (settings, database), database.read() as connection:
        catalogue, model = load_catalogue(connection), load_model(connection, settings)
    rng, ids, never, at = np.random.default_rng(0), list(catalogue.ids), Exploration(0, "slot"), now()
    users = [Shopper("stranger"), Shopper("u1", [HistoryEvent(at - 1, "click", ids[3])])]
    rules = [Rules(), Rules(filter={"shelf": [0, 1]}), Rules(filter={"value": {"gt": 5}})]
    boosts = [(), (Boost(as_key({"value": {"gt": 5}}), 9),)]
    queries = [Query(user, at, rules=each, boosts=boost) for user in users for each in rules for boost in boosts]

    def lists(policies):
        arms = policies.of_arm("model"), policies.of("model", "popular")
        return [each.item_ids for policy in arms for each in policy.recommend(queries, Random(0))]

    policies, seen = Policies(catalogue, popular := ids[::-1], [model], never), set()
    for step in range(12):
        shown = lists(policies)[0]
        patches = [{"available": False}, {"value": step}, {"blocked": step % 2 == 0}, {"attributes": {"shelf": 1}}]
        changes = [(id_, patches[step % 4]) for id_ in (shown[0], *rng.choice(ids, 5).tolist())]
        changes += [(f"new {step}", {"value": 9})] * (step == 6) + [(shown[1], None)] * (step == 9)
        earlier, catalogue = policies, catalogue.changed(changes)
        policies = Policies(catalogue, popular, [model], never, earlier)
        assert lists(policies) == lists(Policies(catalogue, popular, [model], never))
        seen.add(str(lists(policies)))
        rows = [each.of_arm("model").ranker.embeddings.row_of_index for each in (earlier, policies)]
        assert (rows[0] is rows[1]) == (step % 4 != 3 and step not in (6, 9))
    assert len(seen) > 8


def test_a_large_catalogues_trending_items_are_found_among_its_leaders_or_else_among_all(monkeypatch):
    monkeypatch.setattr(outlook, "_LEADERS", 20)
    rng, numbers = np.random.default_rng(0), np.arange(1000, dtype=np.int32)
    demand = rng.normal(size=1001)
    shelf = outlook.NeighbourTables(None, ItemTables(None, demand[:, None]), None, numbers, numbers)
    for indices in numbers, numbers[::3], numbers[demand[:-1] < 1]:
        for factors in None, rng.choice([0.5, 1, 3], 1000):
            merits = demand[indices] + (0 if factors is None else np.log(factors[indices]))
            assert shelf.trending(indices, 5, factors).tolist() == indices[np.argsort(-merits)[:5]].tolist()
