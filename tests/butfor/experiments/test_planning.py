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
