"""What `train`, `models show`, `doctor` and `recommend` say of ranking by cause."""

import pytest

from tests.releases.fixtures import RELEASES, restore
from tests.support import logs
from tests.support.versions import described_model, install


def test_models_show_has_each_placements_gain_or_need_and_the_items_that_shift(butfor):
    butfor.settings["currency"] = "EUR"
    said = " ".join(install(butfor, described_model()).run("models", "show").split())
    for words in (
        "home: ready.",
        "+0.30 EUR (+0.10 to +0.50) a list, or +300 EUR (+100 to +500) in 1,000.",
        "cart: not ready.",
        "between −0.10 and +0.70 EUR a list",
        "It needs about 12,000 more lists.",
        "Alternatives to what they look at 62% → 18% 70 (55 to 85)",
        "Thing 39 i39 40% → 0% Bought from 2.0% of lists. A sale brings 40 EUR and replaces about 38 EUR.",
    ):
        assert words in said
    assert said.count("Expected gain") == 2

    home, _, email = butfor.json("models", "show")["placements"]
    assert home.items() >= {"placement": "home", "ready": True, "lists_needed": None}.items()
    assert home["expected_gain"] == {"estimate": 0.3, "low": 0.1, "high": 0.5}
    assert (email["expected_gain"], email["lists_needed"]) == (None, 12_000)
    assert "by what they cause at “home”" in butfor.call("doctor").out


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_releases_version_ranks_by_outcome_and_says_so(butfor, release):
    restore(butfor, release)
    butfor.run("migrate")
    assert "ranks by `outcome` until the next `butfor train`" in butfor.run("models", "show")
    assert butfor.json("models", "show")["placements"] == []
    for objective in "auto", "incremental":
        lists = butfor.json("recommend", "--objective", objective, "--explain")
        assert {(row["objective"], row["take"]) for row in lists} == {("outcome", None)}


def test_training_says_how_many_more_lists_a_placement_needs(organic_shop):
    lists = [
        logs.recommendation(f"u{n}", ["i1", "i2"], placement="home", request={"placement": "home"}) for n in range(30)
    ]
    logs.store(organic_shop, lists)
    said = organic_shop.run("train", "--no-promote")
    [home] = organic_shop.json("models", "show", 2)["placements"]
    assert (home["ready"], home["expected_gain"], home["lists"]) == (False, None, 30)
    assert f"It needs about {home['lists_needed']:,} more lists." in said
    assert said.splitlines()[-1].startswith("Not promoted")


def test_recommend_explains_its_scores_and_a_campaign_draws_trials(butfor):
    install(butfor, described_model())
    butfor.run("placements", "apply", butfor.file("[home]\nk = 3"))
    butfor.settings |= {"epsilon": 0, "trials": 1}
    ranked = butfor.json("recommend", "--placement", "home", "--explain")
    assert len(ranked) == 15
    for row in ranked:
        value = int(row["item_id"][1:]) + 1
        assert row["objective"] == "incremental_value"
        assert row["score"] == pytest.approx(row["take"] * (value - row["displaced"]), rel=1e-4)

    campaign = "recommend", "--placement", "home", "--explain", "--log", "june"
    first = butfor.json(*campaign)
    again = butfor.json(*campaign)
    assert set(butfor.export("impressions")["source"]) == {"trial"}
    assert [row["item_id"] for row in again] == [row["item_id"] for row in first] != [row["item_id"] for row in ranked]
    assert (None in {row["take"] for row in first}, {row["take"] for row in again}) == (False, {None})
