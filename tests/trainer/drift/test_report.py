import numpy as np
import polars as pl

from butfor.reports import wording
from butfor.reports.drift import DriftReport
from butfor.times import HOUR, now
from butfor_trainer.fitting import tuning
from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.shop import KINDS, Shop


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

    visits(either, [*regulars, *((f"cookie{n}", n % 2) for n in range(200))], 0)
    calm = either.json("drift")
    tests = [*calm["drift"].values(), *calm["exposure"].values()]
    assert min(each["p_value"] for each in tests) > 0.05 / len(tests)

    visits(either, [(f"new{n}", 1) for n in range(800)], 0)
    found = either.json("drift")
    assert found["new_user_share"] > 0.6
    for side in found["drift"]["new_users"], found["drift"]["items"]:
        assert side["drifted"]
        assert side["size"] > 0.25
        assert (side["more"]["attributes"], side["less"]["attributes"]) == (["side=odd"], ["side=even"])
        assert (logs.evens(side["more"]["items"]), logs.evens(side["less"]["items"])) == (0, 5)
    assert "lean to side=odd" in wording.describe_shifts(DriftReport(**found))[-1][1]


def test_in_the_simulated_shop_a_crowd_that_loves_sport_is_noticed(butfor, monkeypatch):
    monkeypatch.setattr(tuning, "BUDGET", 1)
    shop = Shop()
    butfor.load("items", shop.catalogue())
    butfor.load("impressions", shop.old_log(8))
    butfor.run("train")

    def as_newcomers(rows, prefix):
        return rows.with_columns(user_id=prefix + pl.col("user_id"))

    butfor.load("impressions", pl.concat([shop.old_log(1), as_newcomers(shop.old_log(1), "cookie ")]))
    assert min(side["p_value"] for side in butfor.json("drift")["drift"].values()) > 0.05 / 3

    for_sport = shop.logits[:, shop.kinds == KINDS.index("sport")].mean(axis=1) - shop.logits.mean(axis=1)
    fans = [shop.users[n] for n in for_sport.argsort()[-400:]]
    butfor.load("impressions", as_newcomers(shop.old_log(12).filter(pl.col("user_id").is_in(fans)), "new "))
    crowd = butfor.json("drift")["drift"]["new_users"]
    assert crowd["drifted"]
    assert crowd["more"]["attributes"][0] == "kind=sport"


def test_with_events_alone_a_shift_in_who_returns_and_who_is_new_is_named(butfor):
    def clicks(users):
        pairs = [(name, f"i{2 * n + side}") for name, side in users for n in range(4)]
        return pl.DataFrame(pairs, ["user_id", "item_id"], orient="row")

    regulars, newcomers = [(f"u{n}", n % 2) for n in range(400)], [(f"new{n}", 0) for n in range(200)]
    clubs = [(name, "ab"[side]) for name, side in regulars + newcomers]
    butfor.load("users", pl.DataFrame(clubs, ["user_id", "club"], orient="row"))
    butfor.load("events", clicks(regulars))
    butfor.run("train")
    butfor.load("events", clicks(regulars[1::2] + newcomers))
    found = butfor.json("drift")["drift"]
    assert [found[side]["more"]["user_attributes"] for side in ("users", "new_users")] == [["club=b"], ["club=a"]]
    assert found["users"]["drifted"] is found["new_users"]["drifted"] is True


def test_on_coat_exposure_differs_and_halves_of_the_uniform_rows_do_not(data, tmp_path):
    ratings = pl.read_csv(data / "coat/ratings.csv")
    uniform = ratings.filter(source="uniform")
    halves = uniform.with_columns(source=np.random.default_rng(0).choice(["control", "uniform"], len(uniform)))
    drifted = []
    for name, rows in ("real", ratings), ("halves", halves):
        butfor = Butfor(tmp_path / name)
        butfor.load("impressions", rows, "--positive-from", 4)
        butfor.run("train")
        drifted.append(butfor.json("drift")["exposure"]["items"]["drifted"])
    assert drifted == [True, False]
