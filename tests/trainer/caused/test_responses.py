"""Which list gets the credit for an open and for a sale."""

import polars as pl
import pytest

from butfor.times import DAY, HOUR, MINUTE, SECOND
from butfor_trainer.caused.lists import ServedLists
from butfor_trainer.caused.responses import find_responses
from tests.support.timelines import PURCHASE, VIEW, timeline_of


def responses_to(lists, events):
    """Lists are (placement, minute, shown items), and each could have shown item 9. All are of one person."""
    frame = pl.DataFrame(
        [(n, 0, placement, DAY + minute * MINUTE, HOUR) for n, (placement, minute, _) in enumerate(lists)],
        ["list", "user", "placement", "timestamp", "window"],
        orient="row",
    )
    rows = [(n, item, item != 9) for n, (_, _, items) in enumerate(lists) for item in (*items, 9)]
    places = pl.DataFrame(rows, ["list", "item", "is_shown"], orient="row")
    found = find_responses(ServedLists(frame, places, {}), *timeline_of(events))
    return [places.filter(marks)["list", "item"].rows() for marks in (found.opened, found.taken, found.unaided)]


def event(item, type_, minute, *, named=False, late=0):
    at = DAY + int(minute * MINUTE)
    return 0, item, type_, at, named, at + late


def test_a_sale_is_taken_only_if_the_item_was_opened_after_the_list_and_within_its_window():
    events = [event(1, VIEW, -1), event(2, VIEW, 1), event(3, VIEW, 2), event(9, VIEW, 2)]
    events += [event(1, PURCHASE, 5), event(2, PURCHASE, 5), event(9, PURCHASE, 5), event(3, PURCHASE, 61)]
    opened, taken, unaided = responses_to([("cart", 0, [1, 2, 3])], events)
    assert (opened, taken, unaided) == ([(0, 2), (0, 3)], [(0, 2)], [(0, 1), (0, 9)])


@pytest.mark.parametrize("named", [False, True])
def test_of_several_lists_in_a_visit_only_the_one_that_was_opened_takes_the_sale(named):
    """After a click that names a list, the purchase counts as prompted too."""
    lists = [("product", minute, [1]) for minute in (0, 1, 3)]
    events = [event(1, VIEW, 2, named=named), event(1, PURCHASE, 4, named=named)]
    assert responses_to(lists, events) == [[(1, 1)], [(1, 1)], []]


def test_where_no_opens_are_reported_a_purchase_stands_for_one():
    assert responses_to([("email", 0, [1, 2])], [event(2, PURCHASE, 30)])[:2] == [[(0, 2)], [(0, 2)]]


def test_a_click_that_a_slow_clock_dates_before_its_list_still_opens_the_item():
    events = [event(1, VIEW, -0.5, named=True, late=40 * SECOND), event(2, VIEW, -0.5, named=True)]
    assert responses_to([("cart", 0, [1, 2])], events)[0] == [(0, 1)]
