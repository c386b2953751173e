from contextlib import contextmanager

import polars as pl

from butfor.log.reader import LogReader
from butfor.settings import RewardRule
from butfor.times import DAY, HOUR, MINUTE, now
from tests.support import logs

RULE = RewardRule(("click",), HOUR)


@contextmanager
def reading(butfor, until):
    with butfor.opened() as (_, database), database.read() as connection:
        yield LogReader(connection, until)


def test_a_reader_sees_the_log_as_it_stood_at_its_bound(either):
    start = now() - DAY
    lists = [logs.recommendation("u", [item], timestamp=start + n * HOUR) for n, item in ((0, "early"), (5, "late"))]
    logs.store(
        either,
        lists,
        [
            logs.event("u", "click", item, row["timestamp"] + MINUTE)
            for item, row in zip(("early", "late"), lists, strict=True)
        ],
    )
    either.load(
        "impressions",
        f"user_id,item_id,reward,timestamp\nu,early,1,{start}\nu,late,1,{start + 5 * HOUR}\nu,undated,1,\n",
    )

    def seen(until):
        with reading(either, until) as log:
            served, events, imported = map(
                pl.concat, (log.served_impressions(RULE), log.events(), log.imported_impressions())
            )
        return served["item_id", "reward"].rows(), events["item_id"].to_list(), imported["item_id"].to_list()

    assert seen(start - 1) == ([], [], ["undated"])
    assert seen(start + 2 * MINUTE) == ([("early", None)], ["early"], ["early", "undated"])
    assert seen(start + 2 * HOUR) == ([("early", 1)], ["early"], ["early", "undated"])
    assert seen(now()) == ([("early", 1), ("late", 1)], ["early", "late"], ["early", "late", "undated"])


def test_what_a_fast_clock_dated_ahead_had_happened_when_it_arrived(either):
    logs.store(either, events=[logs.event("u", "click", "i", now() + DAY)])
    either.load("impressions", "user_id,item_id,reward,timestamp\nu,i,1,2099-01-01\n")
    assert (either.export("events").height, either.export("impressions").height) == (1, 1)


def test_rows_keep_their_time_placement_and_order(either):
    at = now() - DAY
    logs.store(
        either,
        [logs.recommendation("u", ["a"], timestamp=at, placement="cart")],
        [logs.event("u", "click", "a", at, order_id="77")],
    )
    with reading(either, now()) as log:
        assert pl.concat(log.served_impressions(RULE))["timestamp", "placement"].rows() == [(at, "cart")]
        assert pl.concat(log.item_events(["click"], since=0))["timestamp", "order_id"].rows() == [(at, "77")]
