import numpy as np
import pytest
from butfor_trainer.data.goals import GoalRows

from butfor.log.reader import LogReader
from butfor.times import HOUR, MINUTE, now
from butfor_trainer.data.reading import read_dataset
from tests.support import logs


def sides(butfor):
    """What is learned from, as (item, sold, unconfounded) for shown items and for unshown ones."""
    with butfor.opened() as (settings, database), database.read() as connection:
        goals = GoalRows(log := LogReader(connection, now()), settings)
        dataset, _ = read_dataset(log, settings, goals.user_ids)
        return dataset.items, goals.shown(dataset.users, dataset.items), goals.unshown(dataset.users, dataset.items, 0)


def sold(items, rows):
    return sorted(items[n] for n in rows.item[rows.reward])


def test_both_sides_count_the_same_events_over_the_same_window(either):
    either.load("items", logs.catalogue())
    shown = logs.recommendation("u", ["i0", "i1", "i2", "i3"], 9 * HOUR)
    at = shown["timestamp"]
    times = {0: at + MINUTE, 1: at + HOUR + 1, 2: at - 1}
    events = [
        logs.event("u", "purchase", f"i{n + side}", t, recommendation_id="any")
        for n, t in times.items()
        for side in (0, 10)
    ]
    logs.store(either, [shown], [*events, logs.event("u", "click", "i3", at), logs.event("u", "click", "i13", at)])
    items, shown_rows, unshown_rows = sides(either)
    assert (sold(items, shown_rows), sold(items, unshown_rows)) == (["i0"], ["i10"])


def test_an_item_shown_by_an_overlapping_list_is_not_unshown(butfor):
    butfor.load("items", logs.catalogue(4))
    at = now() - 9 * HOUR
    lists = [logs.recommendation("u", [f"i{n}"], timestamp=at + (n - 1) * 30 * MINUTE, eligible=4) for n in range(3)]
    logs.store(butfor, lists, [logs.event("u", "purchase", f"i{n}", at + 31 * MINUTE) for n in range(4)])
    items, _, unshown = sides(butfor)
    assert {items[n] for n in unshown.item} == {"i3"}


def test_an_item_that_was_sold_out_or_excluded_is_not_unwanted(butfor):
    butfor.load("items", "item_id,available\ni0,yes\ni1,yes\ni2,no\ni3,yes\n")
    butfor.load("items", "item_id,available\ni1,no\ni2,yes\nlater,yes\n")
    shown = logs.recommendation("u", ["i0"], request={"exclude": ["i3"]}, eligible=2, catalogue_revision=1)
    logs.store(butfor, [shown], [logs.event("u", "purchase", "i3", shown["timestamp"])])
    items, _, unshown = sides(butfor)
    assert {items[n] for n in unshown.item} == {"i1"}


def test_only_holdouts_and_displaced_items_are_unconfounded_and_sampling_keeps_the_rate(butfor):
    """What did not sell is sampled, and the offsets must undo that."""
    butfor.load("items", logs.catalogue(300))
    at = now() - 9 * HOUR
    lists = [logs.recommendation(f"h{n}", [], arm="holdout", eligible=300, timestamp=at) for n in range(200)]
    lists.append(logs.recommendation("m", ["i5"], explored=["i5"], displaced=["i6"], eligible=300))
    logs.store(butfor, lists, [logs.event(f"h{n}", "purchase", f"i{n}", at) for n in range(200)])
    items, _, unshown = sides(butfor)
    of_model = unshown[unshown.user == unshown.user.max()]
    assert [items[n] for n in of_model.item[of_model.uniform]] == ["i6"]
    held_out = unshown[unshown.user != unshown.user.max()]
    assert held_out.uniform.all()
    assert 200 / np.where(held_out.reward, 1, np.exp(held_out.offset)).sum(dtype=float) == pytest.approx(
        1 / 300, rel=0.02
    )
