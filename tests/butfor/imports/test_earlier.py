"""A file that release 0.1.0 imported adds nothing today, with the flags of then or with none."""

import pytest

from tests.support.files import EXPORTS

# Each with today's flags, and the id that 0.1.0 gave its first event.
IMPORTED = [
    ("hm_transactions.csv", [], "fc7ae20adc89d77a1063fc51-0"),
    ("online_retail.csv", ["--column", "item_id=StockCode", "--skip-bad-rows"], "f520e47334f4901c28538a96-0"),
    (
        "online_retail.csv",
        [
            "--column",
            "item_id=StockCode",
            "--column",
            "timestamp=InvoiceDate",
            "--column",
            "order_id=InvoiceNo",
            "--type",
            "purchase",
            "--skip-bad-rows",
        ],
        "69f66d8d5fa8c51e5eb0eaa7-0",
    ),
    ("personalize_interactions.csv", [], "ab3814d306a5027b510aabc8-0"),
    ("ga4_unnested.csv", ["--column", "user_id=user_pseudo_id"], "9e2509a432829dae14862d14-0"),
    (
        "shopify_orders.csv",
        ["--column", "user_id=Email", "--column", "item_id=Lineitem sku", "--type", "purchase", "--skip-bad-rows"],
        "210361d1f72a66261261398f-0",
    ),
    ("online_retail.csv", [], "f520e47334f4901c28538a96-0"),
    ("online_retail.csv", [], "69f66d8d5fa8c51e5eb0eaa7-0"),
]


@pytest.mark.parametrize(("name", "flags", "event_id"), IMPORTED)
def test_until_that_import_is_taken_back(butfor, name, flags, event_id):
    butfor.load("events", f"user_id,item_id,event_id\nu,a,{event_id}\n")
    butfor.sql("UPDATE batches SET digest = NULL")  # as that release left it
    again = butfor.call("import", "events", EXPORTS / name, *flags)
    assert "Imported 0 events" in again.out
    assert "imports undo 1" in again.err
    butfor.run("imports", "undo", 1)
    assert butfor.json("import", "events", EXPORTS / name, *flags)["imported"] > 0
