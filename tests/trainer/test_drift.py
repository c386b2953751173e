import numpy as np
import polars as pl

from butfor.times import HOUR, now
from tests.support import logs
from tests.support.butfor import Butfor


def visits(butfor, users, ago):
    """Each user is shown, and clicks, three items of their own side."""
    rng, lists, clicks = np.random.default_rng(ago), [], []
    for name, side in users:
        items = [f"i{2 * n + side}" for n in rng.choice(15, 3, replace=False)]
        lists.append(logs.recommendation(name, items, ago))
        clicks += [logs.event(name, "click", item, now() - ago) for item in items]
    logs.store(butfor, lists, clicks)


def test_a_new_crowd_is_noticed_and_named_and_the_old_crowd_is_not(either):
    regulars = [(f"u{n}", n % 2) for n in range(400)]
    either.load("items", logs.catalogue())
    either.load("impressions", logs.impressions(12_000, users=400))
    visits(either, regulars, 5 * HOUR)
    either.run("train", "--method", "cause-prod-c")
    assert "too few rows" in either.json("drift")["drift"]["users"]["reason"]

    visits(either, regulars, 0)
    calm = either.json("drift")
    tests = [*calm["drift"].values(), *calm["exposure"].values()]
    assert min(each["p_value"] for each in tests) > 0.01

    visits(either, [(f"new{n}", 1) for n in range(800)], 0)
    found = either.json("drift")
    assert found["new_user_share"] > 0.6
    for side in found["drift"].values():
        assert side["drifted"]
        assert side["size"] > 0.25
        assert (side["more"]["attributes"], side["less"]["attributes"]) == (
            ["side=odd"],
            ["side=even"],
        )
        assert (logs.evens(side["more"]["items"]), logs.evens(side["less"]["items"])) == (0, 5)
    assert "lean to side=odd" in either.run("drift")


def test_on_coat_exposure_differs_and_halves_of_the_uniform_rows_do_not(data, tmp_path):
    ratings = pl.read_csv(data / "coat/ratings.csv")
    uniform = ratings.filter(source="uniform")
    halves = uniform.with_columns(
        source=np.random.default_rng(0).choice(["control", "uniform"], len(uniform))
    )
    drifted = []
    for name, rows in ("real", ratings), ("halves", halves):
        butfor = Butfor(tmp_path / name)
        butfor.load("impressions", rows, "--positive-from", 4)
        butfor.run("train")
        drifted.append(butfor.json("drift")["exposure"]["items"]["drifted"])
    assert drifted == [True, False]
