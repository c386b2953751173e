import polars as pl
import pytest

from butfor.times import HOUR, MINUTE, now
from tests.support.logs import event, recommendation, store


def rewards(butfor):
    return butfor.export("impressions")["reward"].to_list()


def test_a_named_event_rewards_its_item_in_that_recommendation_only(either):
    first, second = (recommendation("u", ["a", "b"], ago) for ago in (3 * HOUR, 3 * HOUR - MINUTE))
    click = event("u", "click", "b", second["timestamp"], recommendation_id=first["recommendation_id"])
    store(either, [first, second], [click])
    assert rewards(either) == [0, 1, 0, 0]


def test_an_unnamed_event_rewards_every_impression_whose_window_holds_it(either):
    at = now() - 5 * HOUR
    times = [at - HOUR - 1, at - HOUR, at - MINUTE, at, at + 1]
    store(either, [recommendation("u", ["a"], timestamp=t) for t in times], [event("u", "purchase", "a", at)])
    assert rewards(either) == [0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "changes",
    [{"user_id": "other"}, {"type": "view"}, {"value": -5}, {"recommendation_id": "never was"}, {"item_id": None}],
)
def test_what_is_not_a_reward(butfor, changes):
    shown = recommendation("u", ["a"])
    store(butfor, [shown], [event("u", "purchase", "a", shown["timestamp"] + 1) | changes])
    assert rewards(butfor) == [0]


def test_a_named_event_counts_only_within_the_window(butfor):
    shown = recommendation("u", ["late", "early"], 9 * HOUR)
    named, at = {"recommendation_id": shown["recommendation_id"]}, shown["timestamp"]
    events = [event("u", "click", "late", at + HOUR + 1, **named), event("u", "click", "early", at - MINUTE, **named)]
    store(butfor, [shown], events)
    assert rewards(butfor) == [0, 1]


def test_an_open_window_is_pending_and_never_a_negative(either):
    shown = recommendation("u", ["a", "b"], MINUTE)
    store(either, [recommendation("u", ["c"]), shown], [event("u", "click", "a", now())])
    assert rewards(either) == [0, None, None]
    assert either.json("train")["counts"]["control"] == 1


def test_a_click_that_comes_before_its_recommendation_joins_later(either):
    shown = recommendation("u", ["a"])
    store(either, events=[event("u", "click", "a", shown["timestamp"], recommendation_id=shown["recommendation_id"])])
    store(either, [shown])
    assert rewards(either) == [1]


def test_a_draw_among_fewer_than_2k_items_is_not_uniform(butfor):
    store(butfor, [recommendation("u", ["a", "b"], (9 - n) * HOUR, explored=["b"], eligible=n) for n in (3, 4)])
    assert butfor.export("impressions")["source"].to_list() == ["control"] * 3 + ["uniform"]


def test_with_require_rendered_only_confirmed_lists_are_learned_from(either):
    either.settings["require_rendered"] = "true"
    seen, unseen = recommendation("u", ["a", "b"]), recommendation("u", ["c", "d", "e"])
    at = seen["timestamp"]
    events = [
        event("u", "rendered", None, at, recommendation_id=seen["recommendation_id"]),
        event("u", "click", "a", at),
    ]
    store(either, [seen, unseen], events)
    assert either.json("train")["counts"]["control"] == 2
    assert either.export("impressions").select(pl.len()).item() == 5


def test_training_reads_a_bounded_window(butfor):
    butfor.settings["training_window"] = "10h"
    lists = [recommendation("old", ["a"], 11 * HOUR), recommendation("new", ["a"])]
    store(butfor, lists, [event(row["user_id"], "click", "a", row["timestamp"]) for row in lists])
    counts = butfor.json("train")["counts"]
    assert (counts["users"], counts["control"], counts["liked_in_events"]) == (1, 1, 1)
