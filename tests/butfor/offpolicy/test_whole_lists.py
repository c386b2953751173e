"""Whole lists, from the log to the report. The version ranks a, b, c, d in that order by `outcome`."""

from dataclasses import replace
from random import Random

import pytest

from butfor.log.reader import LogReader
from butfor.offpolicy.evaluation import evaluate_model
from butfor.times import DAY, HOUR, MINUTE, now
from tests.support import logs, models

POSSIBLE = [["c", "d"], ["a", "b"], ["b", "a"]]
CHANCES = [0.5, 0.2, 0.1]
MODEL = models.model_with_logits(outcome=[3, 2, 1, 0])


@pytest.fixture
def shop(butfor):
    butfor.load("items", "item_id\na\nb\nc\nd\n")
    return butfor


def drawn(user_id, shown=0, possible=POSSIBLE, **columns):
    return logs.drawn(user_id, possible, CHANCES, shown, request={"k": 2}, eligible=4, catalogue_revision=2, **columns)


def sale(row, value, after=MINUTE, **columns):
    return logs.event(row["user_id"], "purchase", "elsewhere", row["timestamp"] + after, value=value) | columns


def evaluate(shop, model=MODEL, **options):
    with shop.opened() as (settings, database), database.read() as connection:
        return evaluate_model(LogReader(connection, now()), model, settings, **options)


def test_the_order_of_a_list_matters_and_several_lists_before_one_sale_are_each_given_their_own_effect(shop):
    """Each of a visit's two lists adds 5 if it is [a, b], and takes 5 away if it is [b, a]. Nothing is clicked."""
    rng = Random(0)
    lists = []
    sales = []
    for person in range(700):
        visit = rng.choices([0, 1, 2, "uniform"], [*CHANCES, 0.2], k=2)
        for shown in visit:
            if shown == "uniform":
                row = logs.recommendation(f"u{person}", ["a", "b"], explored="ab", request={"k": 2})
            else:
                row = drawn(f"u{person}", shown)
            lists.append(row)
        sales.append(sale(row, rng.uniform(10, 14) + 5 * visit.count(1) - 5 * visit.count(2)))
    logs.store(shop, lists, sales)

    found = evaluate(shop).whole_lists
    assert (found.unit, found.supported_share, found.measured_share) == ("revenue", 1, 1)
    assert found.requests == sum("possible" in row["items"] for row in lists)
    assert found.measured.estimate == pytest.approx(5, abs=0.75)
    assert found.measured.high - found.measured.low < 1.5
    assert found.difference == found.measured


def test_what_counts_as_bought_after_a_list(shop):
    first = drawn("cookie", ago=5 * DAY)
    second = drawn("u", timestamp=first["timestamp"] + MINUTE // 2)
    patient = drawn("v", ago=5 * DAY, attribution_window=DAY)
    pending = drawn("w", ago=5 * MINUTE)
    sales = [
        sale(second, 100, order_id="o"),
        sale(second, -40, after=2 * DAY, order_id="o", type="refund", item_id=None),
        sale(first, 1000, after=-1),
        sale(second, 1000, after=HOUR + 1),
        sale(second, 1000, type="click"),
        sale(patient, 3, after=DAY),
        sale(pending, 1000),
    ]
    logs.store(shop, [first, second, patient, pending], sales, links=[logs.link("cookie", "u")])
    for older_than in "30d", "1d":
        shop.run("archive", "--older-than", older_than)
        found = evaluate(shop).whole_lists
        assert (found.requests, found.logged_value) == (3, pytest.approx(63 / 3))


def test_purchases_are_counted_where_they_have_no_values(shop):
    row = drawn("u")
    logs.store(shop, [row], [sale(row, None, order_id="o"), sale(row, None, order_id="o", item_id="a")])
    found = evaluate(shop).whole_lists
    assert (found.unit, found.logged_value) == ("count", 2)


def test_a_list_that_could_not_have_been_drawn_gets_no_figure_without_a_model_of_what_it_causes(shop):
    logs.store(shop, [drawn("u", possible=[["c", "d"], ["a", "c"], ["b", "a"]]), drawn("v", possible=POSSIBLE[::-1])])
    found = evaluate(shop).whole_lists
    assert (found.supported_share, found.modelled_share) == (0.5, 1)
    assert (found.measured, found.modelled, found.difference) == (None, None, None)


def test_only_unseen_requests_and_only_those_with_trials_are_valued(shop):
    ordinary = logs.recommendation("w", ["a", "b"], request={"k": 2})
    logs.store(shop, [drawn("u", ago=3 * DAY), drawn("v", ago=2 * DAY), ordinary])

    def trained(ago):
        return replace(MODEL, manifest=MODEL.manifest.model_copy(update={"watermark": now() - ago}))

    assert evaluate(shop, trained(DAY)).whole_lists.requests == 2
    assert evaluate(shop, trained(60 * HOUR), unseen=True).whole_lists.requests == 1
    assert evaluate(shop, trained(DAY), unseen=True).whole_lists is None


def test_the_estimates_for_each_impression_stay_right_with_trials_and_no_uniform_slice(shop):
    """The version's items are clicked half of the time at its positions, and no others are."""
    rng = Random(0)
    chances = [0.6, 0.3, 0.1]
    lists = []
    clicks = []
    for person in range(800):
        [shown] = rng.choices(range(3), chances)
        row = logs.drawn(f"u{person}", [["c", "b"], ["a", "b"], ["a", "d"]], chances, shown, request={"k": 2})
        lists.append(row | {"catalogue_revision": 2})
        for item in ["b", "ab", "a"][shown]:
            if rng.random() < 0.5:
                clicks.append(logs.event(row["user_id"], "click", item, row["timestamp"]))
    logs.store(shop, lists, clicks)
    found = evaluate(shop)
    assert (found.rows, found.notes) == (1600, [])
    assert [found.ips.estimate, found.snips.estimate, found.dr.estimate] == pytest.approx([0.5] * 3, abs=0.08)
