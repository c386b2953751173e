"""A file that release 0.1.0 imported counts once, although more of its columns are read and its digest differs."""

import pytest

from tests.support.files import EXPORTS, events

HEADER = "customer,sku,type,amount,order_date,invoice_no\n"
ORDERS = HEADER + "u,a,purchase,10,2024-01-01,1\nv,b,purchase,5,2024-01-02,2\n"
UNREAD_THEN = ["--column", "timestamp=", "--column", "order_id="]


def import_as_release_0_1_0(butfor, content, *flags):
    butfor.load("events", content, *flags)
    butfor.sql("UPDATE batches SET digest = NULL")


def revenue(butfor):
    return butfor.export("events")["value"].sum()


def test_the_same_file_adds_nothing_until_that_import_is_taken_back(either):
    import_as_release_0_1_0(either, ORDERS, *UNREAD_THEN)
    renamed = either.file(ORDERS, "renamed.csv")
    again = either.call("import", "events", renamed)
    assert "Imported 0 events" in again.out
    assert "imports undo 1" in again.err
    assert revenue(either) == 15
    either.run("imports", "undo", 1)
    assert either.json("import", "events", renamed)["imported"] == 2
    assert events(either, "order_id", "value") == [("1", 10), ("2", 5)]


def test_a_longer_export_adds_only_its_new_rows(butfor):
    import_as_release_0_1_0(butfor, ORDERS, *UNREAD_THEN)
    longer = butfor.call("import", "events", butfor.file(ORDERS + "u,a,purchase,7,2024-02-01,3\n"))
    assert "Imported 1 events" in longer.out
    assert "the first 2 rows" in longer.err
    assert revenue(butfor) == 22


@pytest.mark.parametrize("other", [ORDERS.replace("2024", "2025"), ORDERS.replace("v,b", "w,b")])
def test_another_file_with_the_same_name_is_imported_whole(butfor, other):
    import_as_release_0_1_0(butfor, ORDERS, "--column", "order_id=")
    assert butfor.load("events", other)["imported"] == 2


def test_a_file_that_only_starts_alike_loses_no_row(butfor):
    def clicks(numbers):
        return "user_id,item_id\n" + "".join(f"u{number},a\n" for number in numbers)

    import_as_release_0_1_0(butfor, clicks(range(300)))
    assert butfor.load("events", clicks([*range(150), 1000, *range(150, 300)]))["imported"] == 301


@pytest.mark.parametrize(
    ("name", "user", "item"),
    [("ga4_unnested.csv", "user_pseudo_id", "item_id"), ("shopify_orders.csv", "Email", "Lineitem sku")],
)
def test_an_export_that_is_read_in_a_layout_is_recognised_too(butfor, name, user, item):
    flags = ["--from", "plain", "--column", f"user_id={user}", "--column", f"item_id={item}", "--skip-bad-rows"]
    import_as_release_0_1_0(butfor, (EXPORTS / name).read_text(), *flags, "--column", "order_id=")
    assert "imports undo 1" in butfor.call("import", "events", EXPORTS / name).err
