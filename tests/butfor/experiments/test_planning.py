import numpy as np
import polars as pl
import pytest

from butfor.times import DAY, HOUR
from tests.support.experiments import START


def test_a_plan_uses_the_shops_own_rates(either):
    assert "--conversion" in either.refusal("experiment", "plan")
    visits = pl.DataFrame({"user_id": range(2000), "item_id": "i", "timestamp": START + np.arange(2000) * DAY // 100})
    either.load("events", visits.gather_every(10).with_columns(pl.col("timestamp") + HOUR), "--type", "purchase")
    either.load("events", visits.gather_every(20).with_columns(value=-5), "--type", "refund")
    assert "--conversion" in either.refusal("experiment", "plan")
    either.load("events", visits, "--type", "view")
    plan = either.json("experiment", "plan", "--lift", 0.2)
    assert plan["conversion"] == pytest.approx(0.1, abs=0.002)
    assert plan["days"] == pytest.approx(plan["users"] / 100 + 7, rel=0.02)
    assert either.json("experiment", "plan", "--lift", 0.1)["users"] > 3.5 * plan["users"]


def test_a_plan_from_purchases_alone_and_for_the_shares_that_start_takes(butfor):
    sales = pl.DataFrame(
        {"user_id": np.arange(1200) // 2, "item_id": "i", "timestamp": START + np.arange(1200) * DAY // 60}
    )
    butfor.load("events", sales, "--type", "purchase")
    butfor.load("events", "user_id,item_id\na trial today,i\n", "--type", "purchase")
    assert "--users-per-day" in butfor.refusal("experiment", "plan")
    assert "30 new buyers a day" in butfor.refusal("experiment", "plan", "--users-per-day", 20)

    def plan(*flags):
        return butfor.json("experiment", "plan", "--users-per-day", 1000, *flags)

    alone, both = plan("--holdout", 0.5), plan("--holdout", 0.25, "--baseline", 0.5, "--traffic", 0.1)
    assert alone["conversion"] == pytest.approx(0.03, rel=0.01)
    assert [each["against"] for each in both["comparisons"]] == ["baseline", "holdout"]
    assert both["users"] == pytest.approx(2 * alone["users"], abs=2)
    assert both["days"] == pytest.approx(both["users"] / 100 + 7, rel=0.001)
    assert plan("--holdout", 0, "--variant", "next:0.5:model=2")["users"] == alone["users"]
    assert plan("--holdout", 0.5, "--segment", "device")["users"] > alone["users"]
