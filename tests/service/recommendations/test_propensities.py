from collections import Counter

import polars as pl
import pytest
from scipy.stats import binomtest

from butfor.times import HOUR
from butfor_cli.demo.client import LocalClient
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.servers import eventually

TEN = [f"i{n}" for n in range(10)]


def answers(service, count, **request):
    return LocalClient(service.port).post("/v1/recommendations", [{"user_id": "u1", **request}] * count)


def assert_frequencies_agree(answered, cells):
    counts = Counter((i["item_id"], i["position"], i["propensity"]) for a in answered for i in a["items"])
    assert len(counts) == cells  # so each item has one propensity at each position
    # The service's draws cannot be seeded; a true cell fails this one time in a hundred million.
    assert min(binomtest(n, len(answered), chance).pvalue for (_, _, chance), n in counts.items()) > 1e-8
    assert sum(chance for _, position, chance in counts if position == 1) == pytest.approx(1)
    return {chance for _, _, chance in counts}


@pytest.mark.parametrize("mode", ["slot", "slate"])
def test_served_frequencies_agree_with_the_propensities(shop, mode):
    with shop.serve(workers=2, explore=mode, epsilon=0.6) as service:
        answered = answers(service, 4000, k=3, candidates=TEN[:7], exclude=["i3"])
        assert_frequencies_agree(answered, 6 * 3)
        explored = sum(item["explored"] for answer in answered for item in answer["items"])
        assert service.metric("impressions_total", source="uniform") == explored
        assert service.metric("impressions_total") == 3 * 4000
        assert eventually(lambda: service.metric("requests_total", route="/v1/recommendations") == 4000)


def test_a_shortlists_frequencies_agree_and_its_draws_have_their_own_source(shop):
    with shop.serve(explore="shortlist", shortlist=5, epsilon=0.8) as service:
        best = service.items(k=5, candidates=TEN, explore=False, test=True)
        assert_frequencies_agree(answers(service, 4000, k=2, candidates=TEN), 10 * 2)
        counted = {source: service.metric("impressions_total", source=source) for source in ("uniform", "shortlist")}
        service.drained()
    logs.age(shop, 2 * HOUR)
    explored = shop.export("impressions").filter("explored")
    assert (
        dict(explored["source"].value_counts().rows())
        == counted
        == pytest.approx(dict.fromkeys(counted, 1600), rel=0.15)
    )
    assert set(explored.filter(source="shortlist")["item_id"]) == set(best)
    elsewhere = Butfor(shop.folder / "elsewhere")
    elsewhere.load("impressions", shop.export("impressions").with_columns(pl.col("timestamp").cast(str)))
    assert elsewhere.export("impressions").filter(source="shortlist").height == counted["shortlist"]


def test_a_random_slate_gives_each_item_one_chance_in_n(butfor):
    """Not k in N; and it holds with no model."""
    butfor.load("items", "item_id\n" + "\n".join(TEN))
    with butfor.serve(explore="slate", epsilon=1) as service:
        assert assert_frequencies_agree(answers(service, 1500, k=3), 30) == {1 / 10}
        assert assert_frequencies_agree(answers(service, 1500, k=3, exclude=TEN[:4]), 18) == {1 / 6}


def test_no_worker_or_restart_repeats_anothers_draws(shop):
    """There are 10¹⁴ slates, so a repeat means a shared stream."""
    slates = []
    for _ in range(2):
        with shop.serve(workers=2, explore="slate", epsilon=1) as service:
            slates += [tuple(item["item_id"] for item in a["items"]) for a in answers(service, 3000)]
    assert len(set(slates)) == 6000
