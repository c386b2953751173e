import shutil

import pytest

from butfor.experiments.assignment import ArmAssigner
from butfor.experiments.store import list_experiments


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--variant next", "NAME:SHARE:model=VERSION"),
        ("--variant next:20%:model=1", "Its share"),
        ("--variant next:0.2:model=latest", "Its model"),
        ("--variant next:0.2:objective=profit", "'incremental_value'"),
        ("--variant next:0.2:modle=1", "NAME:SHARE"),
        ("--variant next:0.2:model=9", "no model version 9"),
        ("--variant next:0.9", "less than 1"),
        ("--variant next:nan", "less than 1"),
        ("--variant Holdout:0.2", "another arm's name"),
        ("--variant a:0.1 --variant a:0.1", "each of them once"),
        ("--traffic 10", "0.1 for 10%"),
        ("--traffic 0", "above 0"),
        ("--holdout 0 --variant a:0.5 --stop-if-worse", "to be worse than"),
    ],
)
def test_bad_terms_are_refused_by_their_cause(butfor, flags, cause):
    assert cause in butfor.refusal("experiment", "start", "e", *flags.split())
    assert butfor.json("experiment", "list") == []


def test_experiments_side_by_side_ramps_and_kept_arms(either):
    def defaults():
        with either.opened() as (_, database), database.read() as connection:
            assigner = ArmAssigner(list_experiments(connection))
        return [assigner.default_arm(placement, "model") for placement in ("home", "cart", None)]

    either.run("experiment", "start", "a", "--placement", "home", "--placement", "search", "--traffic", 0.1)
    for flags in (), ("--placement", "search"):
        assert "'a' is running" in either.refusal("experiment", "start", "b", *flags)
    either.run("experiment", "start", "b", "--placement", "cart")
    assert [each["traffic"] for each in either.json("experiment", "ramp", "a", 0.5)["ramps"]] == [0.1, 0.5]
    assert "only rises" in either.refusal("experiment", "ramp", "a", 0.2)
    assert "name one: a, b" in either.refusal("experiment", "stop")
    assert "baseline at home" in either.run("experiment", "stop", "a", "--keep", "baseline")
    assert "has been stopped" in either.refusal("experiment", "ramp", "a", 1)
    either.run("experiment", "stop")
    assert defaults() == ["baseline", "model", "model"]
    for name, keep in ("c", "model"), ("d", "baseline"):
        either.run("experiment", "start", name)
        either.run("experiment", "stop", "--keep", keep)
        assert defaults() == [keep] * 3


def test_a_running_variants_version_is_not_pruned(butfor, trained_home):
    shutil.copytree(trained_home, butfor.settings["home"])
    butfor.run("train", "--method", "cause-avg", "--no-promote")
    started = butfor.call("experiment", "start", "e", "--variant", "next:0.2:model=2,objective=incremental")
    assert "ranks by outcome until" in started.err
    prune = "prune", "--older-than", "400d", "--keep-models", 0
    assert butfor.json(*prune)["model_versions"] == 0
    butfor.run("experiment", "stop")
    assert butfor.json(*prune)["model_versions"] == 1
    assert "pruned" in butfor.refusal("experiment", "start", "f", "--variant", "next:0.2:model=2")
