"""`experiment start` refuses a variant that would be served exactly as arm `model` is."""

import pytest

from tests.support.models import caused_model, organic_model
from tests.support.versions import described_model, install

RULES = """
[top]
ranker = "popular"

[search]
mode = "rerank"

[as-sent]
mode = "rerank"
blend = 0

[forced]
objective = "incremental_value"
"""


def start(butfor, flags):
    variant, *others = flags.split()
    return butfor.call("experiment", "start", "e", "--variant", f"v:0.2{variant}", *others)


@pytest.fixture
def shop(butfor):
    """Version 1 is active, and ready at `home` but not at `cart`."""
    install(butfor, described_model())
    install(butfor, organic_model())
    butfor.run("placements", "apply", butfor.file(RULES))
    return butfor


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (":model=1", "the active version, 1, and by the same objective"),
        (":objective=outcome --placement cart", "as auto does until a placement is ready"),
        (":objective=outcome --placement cart --placement search", "both would rank by outcome"),
        (":objective=auto --placement home --placement cart", "comes to incremental_value and outcome"),
        (":model=1,objective=incremental_value --placement home", "give it objective=outcome"),
        (":objective=incremental_value --placement forced", "ranks by already"),
        (":model=2 --placement top --placement as-sent", "no model orders the lists"),
    ],
)
def test_a_variant_that_changes_no_list_is_refused_by_its_cause_unless_that_is_the_purpose(shop, flags, cause):
    refused = start(shop, flags)
    assert (refused.status, cause in refused.err, "--aa" in refused.err) == (1, True, True), refused.err
    assert shop.json("experiment", "list") == []
    assert start(shop, f"{flags} --aa").status == 0


@pytest.mark.parametrize(
    "flags",
    [
        ":model=2",
        ":model=2 --placement top --placement search",
        ":objective=outcome",
        ":objective=outcome --placement cart --placement home",
        ":objective=incremental --placement home",
        ":objective=incremental_value --placement cart",
        ":objective=incremental_value --placement search",
        ":objective=auto --placement forced",
    ],
)
def test_a_variant_that_differs_at_any_of_its_placements_starts(shop, flags):
    started = start(shop, flags)
    assert (started.status, started.err) == (0, "")


def test_the_setting_is_arm_models_objective_where_a_placement_has_none(shop):
    shop.settings["objective"] = "outcome"
    assert start(shop, ":objective=outcome --placement home").status == 1
    assert start(shop, ":objective=auto --placement home").status == 0


def test_with_no_model_or_one_that_cannot_rank_by_cause_no_objective_makes_a_difference(butfor):
    assert "no model is active" in start(butfor, ":objective=incremental").err
    install(butfor, caused_model(take=False))
    assert "does not estimate the incremental objectives" in start(butfor, ":objective=incremental").err
