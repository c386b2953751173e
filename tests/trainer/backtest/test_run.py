import polars as pl
import pytest

from butfor.times import DAY, now, rfc3339
from tests.support import shoppers


def test_it_compares_every_task_and_stores_nothing(butfor):
    butfor.load("events", shoppers.events())
    butfor.load("items", "item_id,available\ni0,false\n")
    found = butfor.json("backtest", "--last", "10d", "--k", 5)
    assert list(found["tasks"]) == ["next_visit", "new_to_them", "rest_of_basket", "next_in_visit"]
    for contenders in found["tasks"].values():
        assert list(contenders) == ["butfor", "trending", "own_history", "neighbours"]
        assert len({each["cases"] for each in contenders.values()}) == 1
        assert all(0 <= each["low"] <= each["ndcg"] <= each["high"] <= 1 for each in contenders.values())
    visit = found["tasks"]["next_visit"]
    assert min(visit["butfor"]["mrr"], visit["own_history"]["mrr"]) > 0.9 > 0.2 > visit["trending"]["mrr"]
    assert visit["trending"]["coverage"] == pytest.approx(5 / shoppers.ITEMS)
    assert found["leads"]["next_in_visit"]["verdict"] == "better"
    assert butfor.json("models", "list") == []


def test_nothing_after_the_cut_is_learned(butfor):
    """Only after the cut does one item follow another, and nothing before could tell."""
    start, before = now() - 5 * DAY, shoppers.events(range(60), days_ago=10).with_columns(pl.col("item_id").shuffle(0))
    after = [(f"new {n}", f"i{n % 20 + step * 100}", start + DAY + step) for n in range(400) for step in (0, 1)]
    butfor.load("events", before)
    butfor.load("events", pl.DataFrame(after, ["user_id", "item_id", "timestamp"], orient="row"))
    *table, last = butfor.run("backtest", "--from", rfc3339(start)).splitlines()
    [row] = [line.split() for line in table if line.startswith("next_in_visit ")]
    assert float(row[2]) < 0.15
    assert last.startswith("On this log, butfor ")


def test_a_log_that_cannot_be_cut_is_refused_with_the_cause(butfor):
    assert "no events" in butfor.refusal("backtest")
    butfor.load("events", "user_id,item_id\nu,a\nu,b\n")
    assert "`timestamp`" in butfor.refusal("backtest")
    butfor.load("events", f"user_id,item_id,timestamp\nu,a,{rfc3339(now() - 3 * DAY)}\n")
    assert "--last 30d leaves no events before the cut" in butfor.refusal("backtest")
    assert "no events after the cut" in butfor.refusal("backtest", "--from", "2199-01-01")
    assert "nothing to ask" in butfor.refusal("backtest", "--last", "1d")
    assert (
        butfor.call("backtest", "--from", "soon").status
        == butfor.call("backtest", "--from", "2020-01-01", "--last", "1d").status
        == 2
    )
