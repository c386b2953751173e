"""No impression is scored by a history that holds its own reward."""

import numpy as np
import polars as pl
import pytest

from butfor.times import HOUR, SECOND
from tests.support import logs, shoppers


def noise_with_slow_clocks():
    """Explored lists whose clicks are pure chance. Each arrives after its list, and is dated before it."""
    rng = np.random.default_rng(0)
    rows = {"user_id": [f"v{n}" for n in range(3000)], "item_id": [f"i{n}" for n in rng.integers(300, size=3000)]}
    lists, clicks = logs.explored(pl.DataFrame(rows | {"reward": rng.random(3000) < 0.2}), 2 * HOUR, shoppers.ITEMS)
    shown_at = {row["user_id"]: row["timestamp"] for row in lists}
    for click in clicks:
        click.update(timestamp=shown_at[click["user_id"]] - SECOND, received_at=shown_at[click["user_id"]] + SECOND)
    return lists, clicks


def test_in_training(organic_shop):
    logs.store(organic_shop, *noise_with_slow_clocks())
    organic_shop.run("train")
    assert organic_shop.json("models", "show", 2)["metrics"]["auc"] < 0.65


@pytest.mark.parametrize("method", ["auto", "cause-prod-c"])
@pytest.mark.parametrize("columns", [["timestamp"], []], ids=["dated", "undated"])
def test_by_evaluate(organic_shop, method, columns):
    butfor = organic_shop
    if method != "auto":
        butfor.load("impressions", logs.impressions(3000, items=shoppers.ITEMS))
        butfor.run("train", "--method", method, "--no-promote")
        butfor.run("models", "promote", 2)
    logs.age(butfor, 3 * HOUR)
    logs.store(butfor, *noise_with_slow_clocks())
    rows = butfor.export("impressions").filter(pl.col("user_id").str.starts_with("v"))
    file = butfor.file(rows.select("user_id", "item_id", "reward", *columns))
    assert butfor.json("evaluate", file)["auc"] == pytest.approx(0.5, abs=0.04)
